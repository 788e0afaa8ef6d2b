"""The page on the Python API: its examples run, and it names everything that is public."""

import dataclasses
from pathlib import Path
from typing import get_args

from manuals import read_manual, run_examples

import gpusim
from gpusim.assumptions import Kind

ROOT = Path(__file__).parents[1]
MANUAL = read_manual("python")


def test_the_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    run_examples(MANUAL)


def test_every_field_and_unit_is_described():
    fields = [field.name for field in dataclasses.fields(gpusim.Operation)]
    assert [name for name in (*fields, *gpusim.Unit.__members__) if f"`{name}`" not in MANUAL] == []


def test_every_field_of_a_prediction_and_kind_of_assumption_is_described():
    names = *(field.name for field in dataclasses.fields(gpusim.Prediction)), *get_args(Kind)
    assert [name for name in names if f"`{name}`" not in read_manual("results")] == []
