"""The stage of a merge: it gives a role the weighted mean of other roles' weights."""

from coevo_core.config.parts import Merging
from coevo_core.models.weights import write_card
from coevo_core.recipe.phases import Merge
from tasks.files import WeightsFolder
from tasks.stage import Job


def run(phase: Merge, job: Job) -> None:
    from coevo_core.models.merging import merge

    roles, shares = zip(*phase.parents(job.recipe), strict=True)
    parents = [job.weights(job.stage.weights[role]) for role in roles]
    folder, tuning = job.output(WeightsFolder(phase.role)), job.settings.tuning
    how = getattr(job.settings, phase.by) if phase.by else Merging()
    merge(job.base, parents, shares, tuning, folder, how, job.seed)
    origin = {"role": phase.role, "round": job.round, "base": job.base.revision}
    write_card(folder, tuning.method, parents[0], *parents[1:], **origin, **job.provenance)
