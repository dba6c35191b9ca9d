"""Says how a run stands in two places on its page: a tag beside its name, and one card."""

from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId

NOW, VERDICT, FAILED = OURS = ("now: ", "verdict: ", "failed: ")  # how our tags start


def set_tag(client: SyncPrefectClient, run: UUID, tag: str | None) -> None:
    """Replaces our tag, and keeps the user's."""
    present = client.read_flow_run(run).tags
    tags = ([tag] if tag else []) + [one for one in present if not one.startswith(OURS)]
    if tags != present:
        client.update_flow_run(run, tags=tags)


def clear(client: SyncPrefectClient, run: UUID, kind: str | None = None) -> None:
    """Removes our tag, and the cards of that kind or of all. Prefect shows several in no order."""
    own = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[run]))
    for card in client.read_artifacts(artifact_filter=own):
        if kind in (None, card.type):
            client.delete_artifact(card.id)
    set_tag(client, run, None)
