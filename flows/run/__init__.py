"""What a run does around its stages, under `coevo run` and `dvc repro` alike."""
