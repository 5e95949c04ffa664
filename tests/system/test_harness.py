"""The tests' own rules: what fails, what is skipped, and what is run again."""
import pytest

import cpu_supply
import harness


@pytest.mark.parametrize("wall, cpu, idle, is_rerun", [
    (2, 0.5, 0, True),  # a quarter of a CPU explains 20 samples where 50 are needed
    (2, 1.5, 0, False),  # three quarters do not
    (2, 0.5, 1, False),  # nor does sleeping on an idle machine
])
def test_too_few_samples_are_excused_only_by_too_little_cpu(monkeypatch, wall, cpu, idle, is_rerun):
    monkeypatch.setattr(cpu_supply.OF_THIS_TEST, "slowdown", lambda: cpu_supply.slowdown(wall, cpu, idle))
    with pytest.raises(harness.TooFewSamples) as raised:
        harness.share([{}] * 20, bool, at_least=50)
    assert isinstance(raised.value, harness.StarvedOfCpu) == is_rerun


@pytest.mark.parametrize("ci, denied, outcome", [
    ("true", "", pytest.fail.Exception), ("true", "bpf perf", pytest.skip.Exception), ("", "", pytest.skip.Exception)])
def test_in_ci_an_engine_that_cannot_start_fails_its_tests(monkeypatch, ci, denied, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("LOCUS_TEST_DENIED_ENGINES", denied)
    monkeypatch.setattr(harness, "refusal_of", lambda engine: "broken")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        harness.need_engine("perf")
    assert raised.type is outcome
