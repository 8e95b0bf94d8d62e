"""A script to try `bdtool capture` on: a block-pointer matmul, and a compiled reduction of a padded view.

It needs a GPU. It prints a digest of each result, so that two runs can be compared bit for bit.
"""

import hashlib

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, a_pitch, b_pitch, c_pitch, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    a_tile = tl.make_block_ptr(a, (M, K), (a_pitch, 1), (top, 0), (BM, BK), (1, 0))
    b_tile = tl.make_block_ptr(b, (K, N), (b_pitch, 1), (0, left), (BK, BN), (1, 0))
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        x = tl.load(a_tile, boundary_check=(0, 1), padding_option="zero")
        y = tl.load(b_tile, boundary_check=(0, 1), padding_option="zero")
        total = tl.dot(x, y, total)
        a_tile = tl.advance(a_tile, (0, BK))
        b_tile = tl.advance(b_tile, (BK, 0))
    c_tile = tl.make_block_ptr(c, (M, N), (c_pitch, 1), (top, left), (BM, BN), (1, 0))
    tl.store(c_tile, total.to(tl.float16), boundary_check=(0, 1))


def row_energy(x):
    return x.float().square().sum(dim=1)


def show(name, result, expected):
    torch.testing.assert_close(result, expected, rtol=1e-2, atol=1e-2)
    print(name, hashlib.sha256(result.cpu().numpy().tobytes()).hexdigest()[:16])


def main():
    torch.manual_seed(0)
    M, N, K = 300, 200, 136
    a = torch.randn(M, K, dtype=torch.float16, device="cuda")
    b = torch.randn(K, N, dtype=torch.float16, device="cuda")
    c = torch.zeros(M, 256, dtype=torch.float16, device="cuda")[:, :N]  # rows of 200 at a pitch of 256

    grid = triton.cdiv(M, 64), triton.cdiv(N, 64)
    matmul[grid](a, b, c, M, N, K, a.stride(0), b.stride(0), c.stride(0), BM=64, BN=64, BK=32)
    show("matmul", c, a @ b)

    # Untuned, so that every run launches the same kernel and adds in the same order.
    compiled = torch.compile(row_energy, options={"deterministic": True})
    show("row_energy", compiled(c), row_energy(c))


if __name__ == "__main__":
    main()
