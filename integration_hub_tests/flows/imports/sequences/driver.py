"""Runs seeded sequences against one project, and checks the model after each step."""

import random
import re
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

from integration_hub.config.loader import load_definitions, read_environment
from integration_hub.connectors.odata import ODataConnector
from integration_hub.connectors.sql import Sql
from integration_hub.flows.imports import Processor, actions, corrections, route_history, submit
from integration_hub.flows.imports.document_actions import act_on_documents
from integration_hub.flows.imports.plans import decode_plan
from integration_hub.project import Project
from integration_hub.storage.store import Store, messages
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.flows.imports.sequences.model import FREIGHT, Model
from integration_hub_tests.projects import write_project

_TABLES = (
    "decisions ledger claims successor_identities outcomes staged message_payloads messages snapshots actions"
)
_REFERENCES = ("id", {"from": "id", "transform": "upper"}, "other_id")
_WEIGHTS = {
    "receive": 5,
    "resend": 2,
    "edit_mapping": 4,
    "retry": 3,
    "correct": 2,
    "apply": 2,
    "apply_document": 2,
    "cancel": 1,
    "edit_in_erp": 4,
}


class Killed(BaseException):
    """No handler of the hub catches it, so the store and the ERP are left as a killed process leaves them."""


@dataclass(frozen=True)
class Settings:
    on_change: str
    has_reference: bool
    has_line_key: bool
    reference: int = 0
    is_note_upper: bool = False
    is_grouped: bool = True
    skipped: str | None = None


class Driver:
    def __init__(self, root, erp):
        self._root, self._erp = root, erp
        self._get_definitions = cache(self._load_definitions)
        self._project = Project(
            root, self._get_definitions(Settings("hold", True, False)), read_environment(root)
        )
        self._steps_until_kill = None
        self._kill_lock = threading.Lock()

    def __enter__(self):
        self._stack = ExitStack()
        self._stack.enter_context(self._project)
        for owner in (Store, Sql):
            self._stack.enter_context(
                mock.patch.object(owner, "transaction", self._wrap_commit(owner.transaction))
            )
        for name in ("create", "edit"):
            self._stack.enter_context(
                mock.patch.object(ODataConnector, name, self._wrap_call(getattr(ODataConnector, name)))
            )
        # Parsing the same YAML again would take most of the time.
        loaded = {}

        def load_snapshot(root, environment):
            key = tuple(path.read_text() for path in sorted(root.rglob("*.yaml")))
            if key not in loaded:
                loaded[key] = load_definitions(root, environment)
            return loaded[key]

        self._stack.enter_context(mock.patch.object(route_history, "load_definitions", load_snapshot))
        return self

    def __exit__(self, *_):
        self._stack.close()
        self._erp.close()

    def run_sequence(self, seed):
        """Return the names of the steps that were taken."""
        self._rng = rng = random.Random(seed)
        self._model, self._log, self._steps_until_kill = Model(), [], None
        self._erp.clear()
        with self._project.store.transaction() as connection:
            for table in _TABLES.split():
                connection.exec_driver_sql(f"delete from {table}")
        has_reference = rng.random() < 0.75
        on_change = rng.choice(["hold", "update"]) if has_reference else "hold"
        self._configure(Settings(on_change, has_reference, rng.random() < 0.3))
        # Without a reference only its key identifies an order, so then either keys change or orders repeat.
        self._repeats_orders = has_reference or rng.random() < 0.5
        self._changes_keys = has_reference or not self._repeats_orders
        steps = ["receive", *rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=rng.randint(3, 11))]
        try:
            for step in steps:
                self._log.append(step)
                getattr(self, f"_{step}")()
                self._process(kill_after=rng.randint(1, 16) if rng.random() < 0.25 else None)
            self._finish_messages()
            self._model.check_end(self._read_erp())
        except Exception as error:
            error.add_note(f"seed {seed}, {self._settings}:\n" + "\n".join(map(str, self._log)))
            raise
        return [entry for entry in self._log if isinstance(entry, str)]

    # The steps.

    def _receive(self):
        rng, model = self._rng, self._model
        names = [name for name in "abcdef" if self._repeats_orders or name not in model.versions][:4]
        orders = [
            model.create_version(name, rng) for name in rng.sample(names, min(len(names), rng.randint(1, 3)))
        ]
        self._submit([replace(order, is_invalid=rng.random() < 0.25) for order in orders])

    def _resend(self):
        if self._repeats_orders:
            newest = [history[-1] for history in self._model.versions.values()]
            self._submit(self._rng.sample(newest, self._rng.randint(1, len(newest))))

    def _edit_mapping(self):
        rng, settings = self._rng, self._settings
        edits = [
            {"is_note_upper": not settings.is_note_upper},
            {"skipped": rng.choice([None, *"abcd"])},
            {"is_grouped": not settings.is_grouped},
        ]
        if self._changes_keys:
            edits.append({"reference": rng.randrange(len(_REFERENCES))})
        self._configure(replace(settings, **rng.choice(edits)))

    def _retry(self):
        if message := self._choose_message():
            outcomes = self._list_outcomes(message.id, messages.UNFINISHED)
            if outcomes and self._rng.random() < 0.3:
                act_on_documents(self._project, "retry", message.id, [self._rng.choice(outcomes).position])
            else:
                actions.retry(self._project, Filter([message.id]))

    def _correct(self):
        if not (message := self._choose_message()):
            return
        rng, original = self._rng, self._model.payloads[message.id]
        orders = [
            replace(x, is_invalid=x.is_invalid and rng.random() < 0.3)
            for x in original
            if rng.random() < 0.85
        ]
        if orders and orders != original:
            self._replace_payload(message.id, orders)

    def _apply(self):
        if message := self._choose_message():
            for outcome in self._list_outcomes(message.id, ["held"]):
                if outcome.plan and not decode_plan(outcome.plan).needs_document_approval:
                    self._record_approval(outcome)
            actions.apply(self._project, Filter([message.id]))

    def _apply_document(self):
        if (message := self._choose_message()) and (held := self._list_outcomes(message.id, ["held"])):
            self._decide(self._rng.choice(held))

    def _cancel(self):
        if not (message := self._choose_message()):
            return
        outcomes = self._list_outcomes(message.id, messages.UNFINISHED)
        if outcomes and self._rng.random() < 0.7:
            self._cancel_document(self._rng.choice(outcomes))
        else:
            self._model.abandoned |= {(message.id, order.name) for order in self._model.payloads[message.id]}
            actions.cancel(self._project, Filter([message.id]))

    def _edit_in_erp(self):
        rng, model = self._rng, self._model
        if not (orders := self._read_erp()):
            return
        order = rng.choice(orders)
        if rng.random() < 0.1 and self._changes_keys and not self._has_open_intent():
            model.consumed.add(order.name)
            self._erp.consume(order)
            return
        has_note = "note" not in self._erp.route["erp"]["omit"]
        cell = rng.choice([*order.lines, FREIGHT, *(["note"] if has_note else [])])
        value = f"e{len(self._log)}" if cell == "note" else 900 + len(self._log)
        if cell in order.lines and rng.random() < 0.15:
            value = None
        self._log.append((order.name, cell, value))
        self._erp.set_cell(order, cell, value)
        model.record_edit(order.name, cell, value)

    # An operator who knows which orders the ERP has.

    def _decide(self, outcome):
        name = _get_order_name(outcome)
        plan = decode_plan(outcome.plan) if outcome.plan else None
        exists = name in self._model.erp_versions
        is_newer = any(
            x.name == name and x.version >= self._model.erp_versions.get(name, 0)
            for x in self._model.payloads[outcome.message_id]
        )
        if (
            plan is None
            or (plan.operation == "create_second" and exists)
            or (plan.needs_document_approval and not is_newer)
        ):
            self._cancel_document(outcome)
        else:
            self._record_approval(outcome)
            act_on_documents(self._project, "apply", outcome.message_id, [outcome.position])

    def _record_approval(self, outcome):
        name = _get_order_name(outcome)
        self._log.append(("approve", outcome.message_id, name, outcome.reason_code, outcome.plan))
        for change in decode_plan(outcome.plan).changes:
            self._model.approved_values[name].update(re.findall(r"\w+", (change.before or "-none").lower()))
        if outcome.reason_code == "split_document" or not self._settings.is_grouped:
            self._model.approved_parts.add(name)

    def _cancel_document(self, outcome):
        self._log.append(("cancel", outcome.message_id, outcome.reference, outcome.reason_code))
        self._model.abandoned.add((outcome.message_id, _get_order_name(outcome)))
        act_on_documents(self._project, "cancel", outcome.message_id, [outcome.position])

    def _finish_messages(self):
        self._configure(replace(self._settings, is_grouped=True, skipped=None))
        for _ in range(30):
            if not (unfinished := self._list_unfinished()):
                return
            message = unfinished[-1]
            orders = self._model.payloads[message.id]
            if any(order.is_invalid for order in orders):
                self._replace_payload(message.id, [replace(order, is_invalid=False) for order in orders])
            else:
                actions.retry(self._project, Filter([message.id]))
                self._process()
                for outcome in self._list_outcomes(message.id, ["held"]):
                    self._decide(outcome)
            self._process()
        raise AssertionError(f"messages stay unfinished: {self._list_unfinished()}")

    # The hub.

    def _load_definitions(self, settings):
        note = {"from": "note", "transform": "upper"} if settings.is_note_upper else "note"
        fields = {"reference": _REFERENCES[settings.reference], "tag": "tag", "note": note}
        mapping = {
            "format": "csv",
            "allow_empty": True,
            "fields": fields | {"customer": {"value": self._erp.customer}},
            "children": {
                "lines": {"fields": {"item": "item", "quantity": {"from": "quantity", "type": "integer"}}}
            },
        }
        if settings.is_grouped:
            mapping["group_by"] = "reference"
        if settings.skipped:
            mapping["skip"] = {"from": "id", "equals": f"po-{settings.skipped}"}
        erp = self._erp.route["erp"]
        lines = erp["children"]["lines"] | ({"line_key": "item"} if settings.has_line_key else {})
        route = {"direction": "import", "object": "order", "connection": "inbox", "receive": {"folder": "in"}}
        route |= self._erp.route | {"mapping": "order", "erp": erp | {"children": {"lines": lines}}}
        if settings.has_reference:
            route |= {"reference": "reference", "on_change": settings.on_change}
        files = {
            "connections/erp": self._erp.connection,
            "connections/inbox": {"type": "folder", "path": "."},
        }
        write_project(self._root, files | {"hub": {}, "mappings/order": mapping, "routes/orders": route})
        return load_definitions(self._root, read_environment(self._root))

    def _configure(self, settings):
        self._log.append(settings)
        self._settings = settings
        self._project.definitions = self._get_definitions(settings)
        self._processor = Processor(self._project, "orders")

    def _format_payload(self, orders):
        rows = [
            f"po-{x.name},q{x.name},{x.name}{x.version},{x.note},{self._erp.items[item]},"
            + ("many" if x.is_invalid and index == 0 else str(quantity))
            for x in orders
            for index, (item, quantity) in enumerate(x.lines.items())
        ]
        return "\n".join(["id,other_id,tag,note,item,quantity", *rows, ""]).encode()

    def _submit(self, orders):
        if orders:
            path = Path(f"{len(self._log)}.csv")
            message_id = submit(self._project, "orders", path, None, self._format_payload(orders)).message_id
            self._model.payloads[message_id] = orders
            self._log.append((message_id, orders))

    def _replace_payload(self, message_id, orders):
        model = self._model
        new_id = corrections.correct(self._project, message_id, self._format_payload(orders)).id
        self._log.append(("correction", message_id, new_id, orders))
        model.payloads[new_id] = orders
        model.abandoned |= {(new_id, name) for other_id, name in model.abandoned if other_id == message_id}
        del model.payloads[message_id]

    def _process(self, kill_after=None):
        self._steps_until_kill = kill_after
        before = {message.id for message in self._list_unfinished()}
        try:
            for result in self._processor.drain():
                self._log.append((result.message.id, dict(result.documents), result.reason))
        except Killed:
            self._log.append("kill")
            self._processor = Processor(self._project, "orders")
            self._steps_until_kill = None
            with self._project.store.transaction() as connection:  # Or a second kill would start a worker.
                connection.exec_driver_sql("delete from open_attempts")
        self._steps_until_kill = None
        if self._settings.skipped:  # A message may end while the filter leaves an order of it out.
            self._model.abandoned |= {(message_id, self._settings.skipped) for message_id in before}
        self._model.check_step(self._read_erp())

    def _read_erp(self):
        # Where the ERP has no note, the partner's stands in for it.
        versions = self._model.versions
        return [
            order if order.note else replace(order, note=versions[order.name][order.version - 1].note)
            for order in self._erp.read_orders()
        ]

    def _has_open_intent(self):
        """An order that is deleted before the hub has seen the result of its write was never there for it."""
        with self._project.store.reading() as connection:
            return bool(connection.exec_driver_sql("select 1 from claims where state = 'creating'").first())

    def _list_unfinished(self):
        with self._project.store.reading() as connection:
            query = "select id from messages where status in ('waiting', 'parked', 'held') order by id desc"
            return [
                messages.get(connection, each) for each in connection.exec_driver_sql(query).scalars().all()
            ]

    def _choose_message(self):
        unfinished = self._list_unfinished()
        return self._rng.choice(unfinished) if unfinished else None

    def _list_outcomes(self, message_id, statuses):
        with self._project.store.reading() as connection:
            return [each for each in messages.outcomes_of(connection, message_id) if each.status in statuses]

    def _count_step(self):
        with self._kill_lock:
            if self._steps_until_kill is not None:
                self._steps_until_kill -= 1
                if self._steps_until_kill <= 0:
                    raise Killed

    def _wrap_commit(self, transaction):
        @contextmanager
        def wrapped(owner):
            with transaction(owner) as connection:
                yield connection
                self._count_step()
            self._count_step()

        return wrapped

    def _wrap_call(self, method):
        def wrapped(*arguments):
            self._count_step()
            result = method(*arguments)
            self._count_step()
            return result

        return wrapped


def _get_order_name(outcome):
    return outcome.reference[-1].lower()
