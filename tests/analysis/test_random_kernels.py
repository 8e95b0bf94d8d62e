from collections import Counter

import pytest

from tests.analysis.expansion import assert_exact
from tests.analysis.random_kernels import random_kernel


@pytest.mark.parametrize("bound", [False, True], ids=["symbolic", "bound"])
def test_descriptors_expand_to_the_addresses_touched(bound):
    forms = Counter(access["form"] for seed in range(200) for access in assert_exact(*random_kernel(seed), bound=bound))
    assert all(forms[form] for form in ("strided", "windowed", "gather", "irregular")), forms
    assert forms["unresolved"] < 0.03 * forms.total(), forms
