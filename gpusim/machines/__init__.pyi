from .closed_forms import (
    ClosedForm as ClosedForm,
    algorithms as algorithms,
    closed_form as closed_form,
    symbol_values as symbol_values,
)
from .kernels import launch as launch
from .machine import (
    DMM as DMM,
    HMM as HMM,
    UMM as UMM,
    MemoryMachine as MemoryMachine,
    Words as Words,
)
from .patterns import (
    Pattern as Pattern,
    as_device as as_device,
    as_operations as as_operations,
    replay as replay,
)
from .permutations import (
    bit_reversal as bit_reversal,
    coalesced_permutation as coalesced_permutation,
    conflict_free_permutation as conflict_free_permutation,
    direct_permutation as direct_permutation,
    distribution as distribution,
    scheduled_permutation as scheduled_permutation,
)
from .products import convolution as convolution, matrix_product as matrix_product
from .shifts import (
    expected_congestion as expected_congestion,
    mean_congestion as mean_congestion,
    row_shifts as row_shifts,
    shifted_transpose as shifted_transpose,
)
from .sums import (
    hierarchical_sum as hierarchical_sum,
    optimal_prefix_sums as optimal_prefix_sums,
    pairwise_sum as pairwise_sum,
    simple_prefix_sums as simple_prefix_sums,
)
from .transposes import (
    contiguous_access as contiguous_access,
    diagonal_transpose as diagonal_transpose,
    rotating_transpose as rotating_transpose,
    straightforward_transpose as straightforward_transpose,
    stride_access as stride_access,
    tiled_transpose as tiled_transpose,
)
from .trials import Trial as Trial, trial as trial
