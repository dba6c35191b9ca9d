"""Prepares, starts and follows the stages, under `coevo run` and `dvc repro` alike."""
