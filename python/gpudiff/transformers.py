"""Audits the saves of a transformers Trainer while it trains."""

from __future__ import annotations

import inspect
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from gpudiff import Error, Report, audit

logger = logging.getLogger("gpudiff")

# push_to_hub leaves out a folder whose name starts with an underscore.
HISTORY_FOLDER = "_gpudiff"
# One NaN soon gives a finding for every tensor.
MOST_LINES = 10


class TrainingStopped(Error):
    """A save was bad, so the weights in memory must not be saved or published. The main rank's has the `report`."""


class AuditCallback(TrainerCallback):  # type: ignore[misc]
    """Audits each save in the background, on the main rank's CPU, and logs what it finds.

    With `stop`, a bad save ends the training, and `train()` then raises `TrainingStopped` on every rank.
    Further keywords are options of `gpudiff.audit`.
    `report` is the latest audit's, on the main rank.
    """

    def __init__(self, stop: bool = False, **options: Any) -> None:
        inspect.signature(audit).bind(".", **options)  # A misspelt option fails now, and not hours into the run.
        self.stop = stop
        self.options = options
        self.report: Report | None = None
        self._running: Future[Report] | None = None
        self._audited_name = ""
        self._logged: set[str] = set()
        # These two are the same on every rank.
        self._awaits_verdict = False
        self._has_stopped = False

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._has_stopped = False

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._settle(control, wait=True)
        PartialState().wait_for_everyone()  # Other ranks may still be writing their parts.
        if state.is_world_process_zero:
            self._start(Path(args.output_dir), f"checkpoint-{state.global_step}")
        self._awaits_verdict = True
        if control.should_training_stop:
            self._settle(control, wait=True)  # The Trainer deletes saves before it calls on_train_end.

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # A save rotates the older ones out, and the audit may be reading them.
        self._settle(control, wait=control.should_save or control.should_training_stop)

    on_epoch_end = on_step_end

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._settle(control, wait=args.save_strategy == "best" or control.should_training_stop)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._settle(control, wait=True)
        if self._has_stopped:
            PartialState().wait_for_everyone()  # A launcher kills the other ranks as soon as one has failed.
            stopped = TrainingStopped(f"training was stopped at step {state.global_step}, since a save is bad")
            stopped.report = self.report
            raise stopped

    def _start(self, run: Path, name: str) -> None:
        options = {"resume": True, "out": run / HISTORY_FOLDER, "device": "cpu", "threads": 4, **self.options}
        worker = ThreadPoolExecutor(1, "gpudiff")
        self._running, self._audited_name = worker.submit(audit, run, **options), name
        worker.shutdown(wait=False)

    def _settle(self, control: TrainerControl, wait: bool) -> None:
        if self._awaits_verdict:
            is_bad = self._take_verdict(wait)
            if self.stop:
                (is_bad,) = broadcast_object_list([is_bad])  # A rank that stopped alone would hang the others.
                self._has_stopped = bool(is_bad)
            self._awaits_verdict = is_bad is None
        if self._has_stopped:
            control.should_training_stop = True
            control.should_save = False  # One more save could rotate the last good one out.

    def _take_verdict(self, wait: bool) -> bool | None:
        """Tell whether the audited save is bad. None while that is not known here."""
        if self._running is None or not (wait or self._running.done()):
            return None
        running, self._running = self._running, None
        try:
            self.report = running.result()
        except Error as cause:
            logger.error("%s was not audited: %s", self._audited_name, cause)
            return False
        self._log_news(self.report)
        # Saves of an earlier attempt may be bad too, and say nothing of this one.
        own = [model for model in self.report["models"] if Path(model["path"]).name == self._audited_name]
        if not own:
            logger.error("%s was not audited: it was not found", self._audited_name)
        elif own[0]["verdict"] != "bad":
            logger.info("%s is %s", self._audited_name, own[0]["verdict"])
        else:
            last_good = next(run["last_good"] for run in self.report["runs"] if run["path"] == own[0]["run"])
            action = "; training stops" if self.stop else ""
            logger.error("%s is bad%s. The last good save: %s", self._audited_name, action, last_good or "none")
            return True
        return False

    def _log_news(self, report: Report) -> None:
        news = [(logging.WARNING, warning) for warning in report["warnings"]]
        news += [(logging.WARNING, f"not read: {part}") for part in report["unread"]]
        for found in report["findings"]:
            level = logging.ERROR if found["severity"] == "error" else logging.WARNING
            parts = (found["checkpoint"], found["rule"], found["tensor"], found["message"])
            news.append((level, ": ".join(part for part in parts if part)))
        news = [(level, message) for level, message in news if message not in self._logged]
        self._logged.update(message for _, message in news)
        for level, message in news[:MOST_LINES]:
            logger.log(level, "%s", message)
        if len(news) > MOST_LINES:
            logger.warning("and %d more; `gpudiff audit` lists them", len(news) - MOST_LINES)
