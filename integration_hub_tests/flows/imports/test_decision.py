"""The steps of `plan_step`, as a table."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from integration_hub.flows.imports.decision import (
    Comparison,
    Execute,
    Facts,
    Finish,
    IntentOutcome,
    Policy,
    plan_step,
)
from integration_hub.flows.imports.identity import ImportDocument
from integration_hub.flows.imports.merge import Base, Difference
from integration_hub.flows.imports.plans import Change, ChangeType
from integration_hub.flows.imports.reasons import ReasonCode
from integration_hub.flows.imports.targets.base import ErpRecord, LineEdit, PreparedDocument
from integration_hub.storage.store.inbound.claims import ActionState, Claim, ClaimState
from integration_hub.storage.store.restores import Restore

NOW = datetime(2027, 3, 1, tzinfo=UTC)
MESSAGE = SimpleNamespace(id=5, root_id=5, origin_id=5)
PREPARED = PreparedDocument("", {"reference": "1"}, "key", "key", {"reference": "1", "total": 2}, {})
RECORD = ErpRecord("4711", status="Open", etag="a")
APPLIED = Claim("id", "orders", ClaimState.APPLIED, 3, 3, key="key", checksum="old", erp_number="4711")
EQUAL = APPLIED._replace(checksum="new")
CREATING, UPDATING = (EQUAL._replace(state=state) for state in (ClaimState.CREATING, ClaimState.UPDATING))
OTHER = APPLIED._replace(identity="other")
DUE = EQUAL._replace(action_state=ActionState.DUE)
SENT = EQUAL._replace(action_state=ActionState.SENT, state_before_action="Open|a")
SETTLED = NOW - timedelta(seconds=61)
UPDATE, API, POST = {"on_change": "update"}, {"settling_time": 60}, {"action": "post"}
RESTORED = {"restore": Restore(NOW - timedelta(days=1), 5)}


def compare(*, has_base=True, edits_lines=False, replaces_edit=False, conflict=None, before="1", **facts):
    change = Change(ChangeType.CHANGED, "total", "total", before, "2", replaces_edit)
    line_edits = [LineEdit("lines", None, {})] if edits_lines else []
    difference = Difference(
        Base({}, {}) if has_base else None, (), {"total": 2}, line_edits, [change], conflict
    )
    return {"record": RECORD, "comparison": Comparison(difference, **facts)}


NO_DIFFERENCE = {"record": RECORD, "comparison": Comparison(Difference(Base({}, {})))}
NOT_QUERIED = {"prepared": None}

# The policy, the claim, the other facts, and the step.
CASES = {
    "new": ({}, None, NOT_QUERIED, "find_record"),
    "new, and not in the ERP": ({}, None, {}, "execute create"),
    "equal": ({}, EQUAL, NOT_QUERIED, "duplicate"),
    "older": (UPDATE, APPLIED._replace(root_id=9), NOT_QUERIED, "skipped superseded"),
    "ignored": ({"on_change": "ignore"}, APPLIED, NOT_QUERIED, "skipped change_ignored"),
    "changed": ({}, APPLIED, {"record": RECORD}, "compare"),
    "changed, and held": ({}, APPLIED, compare(), "held changed update"),
    "changed, and updated": (UPDATE, APPLIED, compare(replaces_edit=True), "execute update"),
    "changed as the ERP has it": ({}, APPLIED, NO_DIFFERENCE, "execute update"),
    "gone": (UPDATE, APPLIED, {}, "held record_gone create_second"),
    "another key": (UPDATE, APPLIED._replace(key="old"), {}, "held key_changed create_second"),
    "another key, in use": (UPDATE, APPLIED._replace(key="old"), compare(), "held key_changed overwrite"),
    "foreign": (UPDATE, None, compare(has_base=False), "held foreign_record overwrite"),
    "foreign master data": (
        UPDATE | {"has_lines": False},
        None,
        compare(has_base=False),
        "execute overwrite",
    ),
    "another claim's": (
        UPDATE,
        None,
        compare() | {"conflicting_claims": [OTHER]},
        "held key_taken overwrite",
    ),
    "posted": (UPDATE, APPLIED, {"record": replace(RECORD, is_posted=True)}, "held posted"),
    "several": (UPDATE, APPLIED, {"record": replace(RECORD, is_ambiguous=True)}, "parked several_records"),
    "a shipped line": (
        UPDATE,
        APPLIED,
        compare(conflict=ReasonCode.LINE_FULFILLED),
        "held line_fulfilled update",
    ),
    "an unmatched line": (
        UPDATE,
        APPLIED,
        compare(conflict=ReasonCode.LINE_UNMATCHED),
        "held line_unmatched update",
    ),
    "no base": (UPDATE, APPLIED, compare(has_base=False), "execute update"),
    "no base, and lines": (
        UPDATE,
        APPLIED,
        compare(has_base=False, edits_lines=True),
        "held base_unknown overwrite",
    ),
    "a mapping edit and a change": (UPDATE, APPLIED, compare(is_mapping_edited=True), "execute update"),
    "a mapping edit alone": (
        UPDATE,
        APPLIED,
        compare(is_mapping_edited=True, is_source_unchanged=True),
        "held mapping_changed update",
    ),
    "a mapping edit over an ERP edit": (
        UPDATE,
        APPLIED,
        compare(is_mapping_edited=True, replaces_edit=True),
        "held mapping_changed update",
    ),
    "in the backup": (UPDATE | RESTORED, APPLIED, compare(), "held restored update"),
    "a create that is found": (API, CREATING, {"record": RECORD}, "confirm_write"),
    "a create that may still arrive": (API, CREATING, {}, "waiting settling"),
    "a create that never arrived": (API, CREATING._replace(unknown_since=SETTLED), {}, "roll_back_write"),
    "a create under another key": (
        {},
        CREATING._replace(key="old"),
        {},
        "held write_unconfirmed create_second",
    ),
    "another's open create": (API, None, {"conflicting_claims": [CREATING]}, "waiting settling"),
    "an update that is found": (
        API,
        UPDATING,
        compare(intent_outcome=IntentOutcome.APPLIED),
        "confirm_write",
    ),
    "an update that may still arrive": (
        API,
        UPDATING,
        compare(intent_outcome=IntentOutcome.NOT_APPLIED),
        "waiting settling",
    ),
    "an update that never arrived": (
        {},
        UPDATING,
        compare(intent_outcome=IntentOutcome.NOT_APPLIED),
        "roll_back_write",
    ),
    "an update and later edits": (
        UPDATE,
        UPDATING,
        compare(intent_outcome=IntentOutcome.UNKNOWN),
        "held write_unconfirmed update",
    ),
    "an action is due": (POST, DUE, {"record": RECORD}, "execute action"),
    "an action's record is gone": (POST, DUE, {}, "parked action_record_gone"),
    "an action changed the status": (
        POST,
        SENT,
        {"record": replace(RECORD, status="Closed")},
        "confirm_action",
    ),
    "an action may still arrive": (POST | API, SENT, {"record": RECORD}, "waiting settling"),
    "an action and later edits": (
        POST,
        SENT,
        {"record": replace(RECORD, etag="b")},
        "held action_unconfirmed action",
    ),
    "an action after a restore": (
        POST,
        DUE._replace(action_state=ActionState.UNKNOWN),
        {"record": RECORD},
        "held restored action",
    ),
}


def plan(policy, claim, facts, approved_plan=None, checksum="new"):
    document = ImportDocument(
        MESSAGE, 1, "1", {}, identity="id", checksum=checksum, approved_plan=approved_plan
    )
    return plan_step(Policy(NOW, **policy), Facts(document, claim, **{"prepared": PREPARED} | facts))


def describe_step(step):
    if isinstance(step, Execute):
        return f"execute {step.operation}"
    if isinstance(step, Finish):
        return " ".join(
            filter(None, [step.status, step.reason and step.reason.code, step.plan and step.plan.operation])
        )
    return step.name.lower()


@pytest.mark.parametrize(("policy", "claim", "facts", "expected"), CASES.values(), ids=CASES)
def test_the_facts_decide_one_step(policy, claim, facts, expected):
    assert describe_step(plan(policy, claim, facts)) == expected


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if len(case[3].split()) == 3])
def test_an_approved_plan_is_executed(name):
    policy, claim, facts, _ = CASES[name]
    held = plan(policy, claim, facts)
    assert describe_step(plan(policy, claim, facts, held.plan.digest)) == f"execute {held.plan.operation}"


@pytest.mark.parametrize(
    ("facts", "checksum"),
    [
        (compare(before="7"), "new"),
        (compare(), "other"),
        (compare(conflict=ReasonCode.LINE_FULFILLED), "new"),
        ({}, "new"),
    ],
    ids=["the ERP's value", "the document", "the reason", "the operation"],
)
def test_an_approval_covers_no_other_plan(facts, checksum):
    digest = plan({}, APPLIED, compare()).plan.digest
    assert plan({}, APPLIED, facts, digest, checksum).status == "held"
