"""The stage of a merge: it gives a role the weighted mean of other roles' weights."""

from coevo_core.models.weights import write_card
from coevo_core.recipe.phases import Merge
from tasks.files import WeightsFolder
from tasks.stage import Job


def run(phase: Merge, job: Job) -> None:
    from coevo_core.models.merging import merge

    parents = [job.weights(job.stage.weights[role]) for role in phase.of]
    shares = phase.shares or [1 / len(parents)] * len(parents)
    folder, tuning = job.output(WeightsFolder(phase.role)), job.settings.tuning
    merge(job.base, parents, shares, tuning, folder)
    origin = {"role": phase.role, "round": job.round, "base": job.base.revision}
    write_card(folder, tuning.method, parents[0], *parents[1:], **origin, **job.provenance)
