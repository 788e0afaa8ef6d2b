from .hardware import Program as Program, devices as devices, programs as programs
from .invariants import (
    check_bytes_are_conserved as check_bytes_are_conserved,
    check_counters as check_counters,
    check_kernel_counts as check_kernel_counts,
    check_lower_bounds as check_lower_bounds,
    check_own_bounds as check_own_bounds,
    check_repeatable as check_repeatable,
    lower_bounds as lower_bounds,
    sectors_of as sectors_of,
)
from .memory_machines import (
    AlgorithmCase as AlgorithmCase,
    PatternCase as PatternCase,
    access_patterns as access_patterns,
    algorithm_cases as algorithm_cases,
    check_closed_form as check_closed_form,
    check_dmm_is_never_slower as check_dmm_is_never_slower,
    check_nakano_timing as check_nakano_timing,
)
from .random_ptx import KernelCase as KernelCase, kernels as kernels, ptx_kernel as ptx_kernel
