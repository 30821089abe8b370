from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from orchestrator.scheduler.stopping import LONGEST_OUTAGE, RunStatus, StopPolicy

GRACE, BRIEF = 30, 55


class Run(RuleBasedStateMachine):
    """Any order of interrupts, outages, full disks and a lost lock."""

    def __init__(self):
        super().__init__()
        self.policy, self.now = StopPolicy(GRACE, BRIEF), 0.0
        self.interrupts, self.interrupted_at, self.outage_since = 0, None, None
        self.expected, self.told = set(), []

    @rule(seconds=st.sampled_from([1, 20, 100, 700]))
    def time_passes(self, seconds):
        self.now += seconds

    @rule()
    def the_user_interrupts(self):
        self.interrupts += 1
        self.interrupted_at = self.now if self.interrupted_at is None else self.interrupted_at
        self.expected.add("interrupted")
        self.policy.interrupted(self.now, self.interrupts)

    @rule()
    def the_lock_is_lost(self):
        self.expected.add("lock lost")
        self.policy.lock_lost()

    @rule()
    def a_write_succeeds(self):
        self.outage_since = None
        self.policy.write_succeeded()

    @rule(remote=st.booleans())
    def a_write_fails(self, remote):
        if remote and self.outage_since is None:
            self.outage_since = self.now
        if not remote or self.now - self.outage_since >= BRIEF:
            self.expected.add("cannot write")
        self.policy.write_failed(self.now, self.now, may_be_temporary=remote)

    @invariant()
    def each_cause_to_stop_is_told_once_and_lasts(self):
        self.told += self.policy.new_causes()
        assert sorted(self.told) == sorted(self.expected)
        assert self.policy.is_stopping == bool(self.expected)

    @invariant()
    def the_scheduler_waits_only_during_a_brief_outage(self):
        assert self.policy.is_stalled == (self.outage_since is not None and "cannot write" not in self.expected)

    @invariant()
    def steps_in_flight_are_given_up_only_when_the_user_says_so(self):
        asked = self.interrupts > 1 or (self.interrupts == 1 and self.now >= self.interrupted_at + GRACE)
        assert self.policy.is_over(RunStatus(self.now, work_is_done=False, has_unsaved_results=True)) == asked
        assert self.policy.is_over(RunStatus(self.now, False, True, deadline_has_passed=True))

    def teardown(self):
        """With its work done, a run ends at once if all is saved, and otherwise waits only for a limited time."""
        assert self.policy.is_over(RunStatus(self.now, work_is_done=True, has_unsaved_results=False))
        unsaved = RunStatus(self.now, work_is_done=True, has_unsaved_results=True)
        assert self.interrupts or not self.policy.is_over(unsaved)
        self.policy.is_over(unsaved._replace(now=self.now + LONGEST_OUTAGE + 1))
        assert self.policy.is_over(unsaved._replace(now=self.now + LONGEST_OUTAGE + 1 + GRACE))


TestStopping = Run.TestCase
