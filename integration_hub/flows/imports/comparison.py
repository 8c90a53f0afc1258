"""Compares a document with the ERP's record, using the best base that the claim or an old payload gives."""

from integration_hub.flows.imports.base_recovery import BaseRecovery
from integration_hub.flows.imports.claim_journal import decode_rollback
from integration_hub.flows.imports.decision import Comparison, Facts, IntentOutcome, Policy
from integration_hub.flows.imports.merge import Base, decode_base, encode_base, merge_document
from integration_hub.flows.imports.route_history import RouteHistory, RouteVersion
from integration_hub.flows.imports.targets.base import ErpContent, MergeRules, PreparedDocument, Target
from integration_hub.storage.store.inbound.claims import Claim, ClaimState


class Comparer:
    def __init__(self, target: Target, history: RouteHistory, recovery: BaseRecovery) -> None:
        self._target, self._history, self._recovery = target, history, recovery

    def compare_with_erp(self, policy: Policy, facts: Facts, content: ErpContent) -> Comparison:
        document, claim, prepared = facts.document, facts.claim, facts.prepared
        assert prepared is not None
        rules = self._target.build_merge_rules(prepared, document.resolved_values or document.values)
        if claim is None or claim.key != prepared.key_digest or claim.state is ClaimState.CREATING:
            return Comparison(merge_document(None, prepared, content, rules))
        filled_columns = (claim.filled or "").splitlines()
        if claim.state is ClaimState.UPDATING:
            difference = merge_document(None, prepared, content, rules, filled_columns)
            return Comparison(difference, _check_update(claim, content, rules))
        base, version = self._load_base(claim)
        if base and claim.held_base:
            held = _limit_to_read_children(decode_base(claim.held_base), content)
            entered = merge_document(base, held, content, rules)
            if entered.is_residual:  # A user has entered the held change by hand.
                base = Base(
                    held.header,
                    base.lines | held.lines,
                    (base.line_ids or {}) | entered.line_ids,
                    held.lookups,
                )
        if base and policy.is_in_backup(claim.message_id) and _differs(base, content, rules):
            base = None  # The difference may be an update that the restored store has lost.
        difference = merge_document(base, prepared, content, rules, filled_columns)
        if policy.on_change != "update" or not difference.changes:
            return Comparison(difference)
        results = document.lookup_results or {}
        has_new_results = any(
            results.get(name, old) != old for name, old in ((base and base.lookups) or {}).items()
        )
        if not self._history.is_mapping_edited(version):
            return Comparison(difference, has_new_lookup_results=has_new_results)
        is_unchanged = self._history.is_source_unchanged(version, claim, document.message)
        return Comparison(difference, None, True, is_unchanged, has_new_results)

    def has_same_record(self, claim: Claim, prepared: PreparedDocument) -> bool:
        """Return True if `erp.key` was edited, and the new key has the values that the claim wrote."""
        base, version = self._load_base(claim)
        if not (base and version and (old := version.route.erp) and (new := self._history.current.route.erp)):
            return False
        is_edited = (version.route.key, old.rename) != (self._history.current.route.key, new.rename)
        if not is_edited or (old.connection, old.name) != (new.connection, new.name):
            return False
        header = decode_base(encode_base(prepared)).header
        return all(base.header.get(column) == header[column] for column in prepared.key)

    def _load_base(self, claim: Claim) -> tuple[Base | None, RouteVersion | None]:
        """Return the claim's base, and the version of the route that produced it."""
        if claim.base:
            return decode_base(claim.base), self._history.get_version(claim.snapshot_id)
        return self._recovery.recover_base(claim) or (None, self._history.get_version(claim.snapshot_id))


def _check_update(claim: Claim, content: ErpContent, rules: MergeRules) -> IntentOutcome:
    """Merge the open update again. It was applied if nothing is left to write, and not if all of it is."""
    if (rollback := decode_rollback(claim)) is None or claim.base is None:
        return IntentOutcome.UNKNOWN
    base = decode_base(rollback.base) if rollback.base else None
    written = _limit_to_read_children(decode_base(claim.base), content)
    remaining = merge_document(base, written, content, rules, rollback.filled_columns)
    if remaining.changes and remaining.digest == rollback.difference_digest:
        return IntentOutcome.NOT_APPLIED
    return IntentOutcome.APPLIED if remaining.is_residual else IntentOutcome.UNKNOWN


def _differs(base: Base, content: ErpContent, rules: MergeRules) -> bool:
    return not merge_document(None, _limit_to_read_children(base, content), content, rules).is_residual


def _limit_to_read_children(base: Base, content: ErpContent) -> Base:
    lines = {child: rows for child, rows in base.lines.items() if child in content.lines}
    return Base(base.header, lines, None, base.lookups)
