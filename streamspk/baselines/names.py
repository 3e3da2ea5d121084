"""The names by which users choose a system. Light to import, for the command line."""

from typing import Literal, TypeAlias, get_args

KernelName: TypeAlias = Literal["kl", "linear", "poly", "rbf"]
KERNELS: tuple[KernelName, ...] = get_args(KernelName)
PAPER_SYSTEMS = (
    "vq",
    "gmm",
    "asm",
    "asm-bigram",
    "asm-fast",
    *(f"svm-{kernel}" for kernel in KERNELS),
)
SYSTEMS = ("default", "engine", "verifier", *PAPER_SYSTEMS)
ZNORM = "+znorm"
