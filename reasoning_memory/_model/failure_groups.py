"""What `Store.group_failures` gives."""

from uuid import UUID

from pydantic import Field

from .records import Model, Time


class FailureGroup(Model):
    """The failed runs on one subject."""

    #: A few words that tell this subject from the others, the most telling first.
    words: list[str]
    #: What the user of the first run asked, without greetings. It may hold that user's data. It is "" if no request
    #: says what the runs were about, and they were grouped by their first calls instead.
    request: str
    failed: int
    #: The successful runs on this subject. It is an estimate if `FailureGroups.estimated` says so.
    succeeded: int
    #: The share of failures among the runs on this subject that have a verdict.
    failure_rate: float
    #: All of the failed runs, the most typical first.
    trace_ids: list[UUID]
    #: The success on this subject that is most like the first run, or else one on a related subject, or else None.
    success_id: UUID | None = None


class FailureGroups(Model):
    """The failed runs by subject, and how much of the store that covers."""

    #: The largest first.
    groups: list[FailureGroup] = Field(default_factory=list)
    #: How many further groups the limit left out.
    more_groups: int = 0
    #: How many failed runs were looked at.
    failed: int = 0
    #: Those of them that are in no group, because neither their requests nor their calls name a subject.
    without_subject: list[UUID] = Field(default_factory=list)
    #: None if every run was looked at. Otherwise there were too many, and those that started before this were not.
    since: Time | None = None
    #: True if only a sample of the successes was read, so that `succeeded` and `failure_rate` are estimates.
    estimated: bool = False
