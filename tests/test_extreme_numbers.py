"""Overflow, division by zero, NaN and complex values in what users write."""

from pathlib import Path

import pytest
from commands import refusal

from gpusim import GpusimError
from gpusim.analysis.study import Workload
from gpusim.expressions import evaluate, parse

SAXPY = Path(__file__).parent / "corpus" / "nvcc" / "saxpy.ptx"
SWEEP = ["sweep", SAXPY, "--device", "t4", "--grid", "4", "--block", "32", "--arg", "0=128"]
BAD = {
    **dict.fromkeys(["1e308*10", "1e999", "n*1e308", "exp(1000)", "-10**400"], "is beyond 1.8e"),
    **dict.fromkeys(["1/0", "n/0", "0/0", "1/(1/0)", "n%0", "n//0", "1/(n-4)"], "division by zero"),
    **dict.fromkeys(["min(1, 1/(n-4))", "1/(n-4) > 1", "log(n-4)", "0**-n"], "division by zero"),
    **dict.fromkeys(["sqrt(-n)", "log(-1)", "(-8)**(1/3)", "sqrt(-1)**2"], "a negative number"),
    "nan": "is NaN",
    "exp(exp(exp(n)))": "exponents",
}


@pytest.mark.parametrize(("text", "reason"), BAD.items())
def test_an_expression_is_finite_and_real(text, reason):
    with pytest.raises(GpusimError, match=reason):
        evaluate(parse(text, ["n"]), {"n": 4})
    assert reason in refusal(*SWEEP, "--set", "var.n=4", f"--cost={text}")


@pytest.mark.parametrize(
    ("text", "names", "value"),
    [
        ("1/0 if n > 4 else 2", ["n"], 2),
        ("n != 4 and 1/(n-4) > 0", {"n": 4}, False),
        ("1e308 * 10 / 1e308", [], 10),
    ],
)
def test_what_is_not_worked_out_does_no_harm(text, names, value):
    assert evaluate(parse(text, names), {"n": 4}) == value


@pytest.mark.parametrize("time_us", ["1e308", "6e11", "inf", "nan"])
def test_a_programs_clock_cannot_overflow(tmp_path, time_us):
    path = tmp_path / "program.toml"
    path.write_text(f'device = "t4"\nsteps = [{{compute_us = {time_us}, repeat = 2}}]')
    assert "steps[0]: the host" in refusal("program", path)


@pytest.mark.parametrize("weight", [1e308, 10**400, 1e-320, float("nan")])
def test_a_weight_cannot_overflow_a_time(weight):
    with pytest.raises(GpusimError, match="the weight of k"):
        Workload("k", {}, weight)
