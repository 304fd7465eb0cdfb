"""Risk sets: which patients are at risk at which time. No other module derives them from outcomes.

The partial likelihoods, the baseline hazard, the Kaplan-Meier estimator, the log-rank test and the
comparable pairs of the C-index are all written in terms of the sums, counts and masks of `RiskSets`.
"""

from functools import cached_property
from typing import Any

import numpy as np

from mdjl_cli.patients import Outcomes

MIN_LOG_WEIGHT = -600.0  # keeps a sum of hazards and its reciprocal finite in float64


def encode_strata(outcomes: Outcomes) -> np.ndarray:
    """Return each patient's stratum as an index from 0, which is 0 for all if there are no strata."""
    if outcomes.stratum is None:
        return np.zeros(len(outcomes), dtype=np.intp)
    return np.unique(outcomes.stratum, return_inverse=True)[1]


class RiskSets:
    """The risk sets of n patients. That of an event at time t holds its stratum's with entry < t <= time.

    A patient with entry 0 is also at risk at time 0. A competing event ends follow-up like a censoring, so
    hazards are cause-specific. The methods that take or return times pool the strata. Per-patient arrays
    are in the order of `outcomes`, and per-event arrays in that of `event_rows`.

    Attributes:
        event: (n,) bool, true where the event was observed.
        is_nested: true without entry and strata, where each risk set is a prefix of `order`.
        order: (n,) the patients' rows by stratum, then by descending time; ties keep their order.
        last_at_risk: (n,) per patient, the last position in `order` with the patient's stratum and time.
        event_rows: (events,) the rows of the patients with an event, in the sequence of `order`.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        time = self._time = outcomes.time
        self.event = np.asarray(outcomes.event, dtype=bool)
        self.is_nested = outcomes.entry is None and outcomes.stratum is None
        self._stratum = encode_strata(outcomes)
        self._entry = None
        if outcomes.entry is not None:
            latest_entry = np.nextafter(time, -np.inf)  # every patient is in the risk set of their own time
            self._entry = np.where(outcomes.entry > 0, np.minimum(outcomes.entry, latest_entry), -np.inf)
        self._negated_times = np.sort(-time)
        keys = self._compute_sort_keys(time)
        self.order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[self.order]
        self.last_at_risk = np.searchsorted(self._sorted_keys, keys, "right") - 1
        self.event_rows = self.order[self.event[self.order]]
        self._last_at_event = self.last_at_risk[self.event_rows]

    def _compute_sort_keys(self, times: np.ndarray) -> np.ndarray:
        """Map per-patient `times` to integers that ascend with the stratum, then with descending time."""
        return self._stratum * (len(times) + 1) + np.searchsorted(self._negated_times, -times, "left")

    @cached_property
    def spans(self) -> np.ndarray:
        """(2, n): patient j is at risk at i's time where `spans[0, j] <= last_at_risk[i] < spans[1, j]`."""
        entry = np.full(len(self._time), -np.inf) if self._entry is None else self._entry
        return np.array(
            [self.last_at_risk, np.searchsorted(self._sorted_keys, self._compute_sort_keys(entry))]
        )

    def count_at_risk(self, times: np.ndarray) -> np.ndarray:
        """Return the number of patients at risk at each of `times`."""
        counts = np.searchsorted(self._negated_times, -np.asarray(times), "right")
        if self._entry is None:
            return counts
        return counts - np.searchsorted(np.sort(-self._entry), -np.asarray(times), "right")

    def compute_mask(self, times: np.ndarray) -> np.ndarray:
        """Return a (times, n) mask of the patients who are at risk at each of `times`."""
        mask = self._time >= times[:, None]
        return mask if self._entry is None else mask & (self._entry < times[:, None])

    def compute_member_mask(self, rows: np.ndarray) -> np.ndarray:
        """Return a (rows, n) mask of the risk set at the time, and in the stratum, of each of `rows`."""
        positions = self.last_at_risk[rows, None]
        mask = self.last_at_risk <= positions
        return mask if self.is_nested else mask & (positions < self.spans[1])

    def count_events(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct event times in ascending order, and the number of events at each."""
        return np.unique(self._time[self.event], return_counts=True)

    def sum_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Sum per-patient `values`, (n, ...), over the risk set of each event."""
        if self.is_nested:
            return np.cumsum(values[self.order], axis=0)[self._last_at_event]
        nodes_by_patient, events_by_node, _, _ = self._segment_tree
        sums = events_by_node @ (nodes_by_patient @ values.reshape(len(values), -1))
        return sums.reshape(len(sums), *values.shape[1:])

    def sum_over_events(self, values: np.ndarray) -> np.ndarray:
        """Sum per-event `values` over the events at which each patient is at risk; the result is (n,)."""
        if not self.is_nested:
            _, _, nodes_by_event, patients_by_node = self._segment_tree
            return patients_by_node @ (nodes_by_event @ values)
        increments = np.bincount(self._last_at_event, values, len(self.order))
        return np.cumsum(increments[::-1])[::-1][self.last_at_risk]

    @cached_property
    def _segment_tree(self) -> tuple[Any, Any, Any, Any]:
        """The sparse maps of a segment tree over `event_rows`: patients to nodes to events, and back.

        A patient is at risk at a contiguous range of events, which O(log n) nodes cover. Sums over them need
        no subtraction, whereas a difference of cumulative sums cancels where hazards differ widely.
        """
        from scipy.sparse import csr_array

        event_count = len(self.event_rows)
        left, right = np.searchsorted(self._last_at_event, self.spans) + event_count
        ancestors = np.arange(event_count) + event_count
        patient_nodes, event_nodes = [], []  # per level, each column's node; 0 for none
        for _ in range(max((2 * event_count).bit_length(), 1)):
            is_open = left < right
            patient_nodes += [left * (is_open & (left % 2 == 1)), (right - 1) * (is_open & (right % 2 == 1))]
            event_nodes.append(ancestors)
            left, right, ancestors = (left + 1) // 2, right // 2, ancestors // 2

        def build_matrix(levels: list[np.ndarray]) -> Any:
            nodes = np.array(levels)
            level, column = np.nonzero(nodes)
            shape = (2 * event_count + 1, nodes.shape[1])
            return csr_array((np.ones(len(column)), (nodes[level, column], column)), shape=shape)

        nodes_by_patient, nodes_by_event = build_matrix(patient_nodes), build_matrix(event_nodes)
        return nodes_by_patient, nodes_by_event.T, nodes_by_event, nodes_by_patient.T

    def sum_tied(self, values: np.ndarray) -> np.ndarray:
        """Sum per-event `values`, (events, ...), over the events that are tied with each event."""
        starts, counts = self._tie_blocks
        return np.repeat(np.add.reduceat(values, starts), counts, axis=0)

    @cached_property
    def tie_fractions(self) -> np.ndarray:
        """Efron's fraction per event: k / d for event k = 0, 1, ... of d tied events."""
        starts, counts = self._tie_blocks
        return (np.arange(len(self.event_rows)) - np.repeat(starts, counts)) / np.repeat(counts, counts)

    @cached_property
    def _tie_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The start in `event_rows` and the length of each run of tied events."""
        _, starts, counts = np.unique(self._last_at_event, return_index=True, return_counts=True)
        return starts, counts

    def loss(self, risk: np.ndarray) -> float:
        """Compute Breslow's negative partial log-likelihood of the log hazards `risk`, summed over events."""
        if not self.is_nested:
            risk = self._shift_log_hazards(risk)
            return float(np.log(self.sum_at_risk(np.exp(risk))).sum() - risk[self.event_rows].sum())
        return float(self._log_sum_at_risk(risk).sum() - risk[self.event_rows].sum())

    def expected(self, risk: np.ndarray) -> np.ndarray:
        """Compute each patient's expected event count. Minus `event`, it is the gradient of `loss`."""
        if not self.is_nested:
            weights = np.exp(self._shift_log_hazards(risk))
            return weights * self.sum_over_events(1 / self.sum_at_risk(weights))
        log_increments = np.full(len(risk), -np.inf)
        np.logaddexp.at(log_increments, self._last_at_event, -self._log_sum_at_risk(risk))
        log_cumulative_hazard = np.logaddexp.accumulate(log_increments[::-1])[::-1]
        return np.exp(risk + log_cumulative_hazard[self.last_at_risk])

    def compute_means(self, x: np.ndarray, risk: np.ndarray) -> np.ndarray:
        """Compute the hazard-weighted mean of `x`, (n, d), over the risk set of each event."""
        weights = np.exp(risk - risk.max() if self.is_nested else self._shift_log_hazards(risk))[:, None]
        return self.sum_at_risk(weights * x) / self.sum_at_risk(weights)

    def _shift_log_hazards(self, risk: np.ndarray) -> np.ndarray:
        """Subtract each stratum's maximum from `risk`, which leaves the partial likelihood unchanged."""
        maxima = np.full(self._stratum.max(initial=0) + 1, -np.inf)
        np.maximum.at(maxima, self._stratum, risk.astype(float))
        return np.maximum(risk - maxima[self._stratum], MIN_LOG_WEIGHT)

    def _log_sum_at_risk(self, risk: np.ndarray) -> np.ndarray:
        """Compute log(sum_at_risk(exp(risk))) of nested risk sets without overflow."""
        return np.logaddexp.accumulate(risk[self.order])[self._last_at_event]
