"""Nakano's memory machines, algorithms for them, and the algorithms' times in closed form."""

from gpusim.machines.closed_forms import ClosedForm, algorithms, closed_form, symbol_values
from gpusim.machines.kernels import launch
from gpusim.machines.machine import DMM, HMM, UMM, MemoryMachine, Words
from gpusim.machines.patterns import Pattern, as_device, as_operations, replay
from gpusim.machines.permutations import (
    bit_reversal,
    coalesced_permutation,
    conflict_free_permutation,
    direct_permutation,
    distribution,
    scheduled_permutation,
)
from gpusim.machines.products import convolution, matrix_product
from gpusim.machines.shifts import (
    expected_congestion,
    mean_congestion,
    row_shifts,
    shifted_transpose,
)
from gpusim.machines.sums import (
    hierarchical_sum,
    optimal_prefix_sums,
    pairwise_sum,
    simple_prefix_sums,
)
from gpusim.machines.transposes import (
    contiguous_access,
    diagonal_transpose,
    rotating_transpose,
    straightforward_transpose,
    stride_access,
    tiled_transpose,
)
from gpusim.machines.trials import Trial, trial

__all__ = [
    "DMM",
    "HMM",
    "UMM",
    "ClosedForm",
    "MemoryMachine",
    "Pattern",
    "Trial",
    "Words",
    "algorithms",
    "as_device",
    "as_operations",
    "bit_reversal",
    "closed_form",
    "coalesced_permutation",
    "conflict_free_permutation",
    "contiguous_access",
    "convolution",
    "diagonal_transpose",
    "direct_permutation",
    "distribution",
    "expected_congestion",
    "hierarchical_sum",
    "launch",
    "matrix_product",
    "mean_congestion",
    "optimal_prefix_sums",
    "pairwise_sum",
    "replay",
    "rotating_transpose",
    "row_shifts",
    "scheduled_permutation",
    "shifted_transpose",
    "simple_prefix_sums",
    "straightforward_transpose",
    "stride_access",
    "symbol_values",
    "tiled_transpose",
    "trial",
]
