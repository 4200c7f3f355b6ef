#!/usr/bin/env python3
"""Copy a Q8_0 GGUF model, with each weight of its layers rounded to 2 bits.

    round_weights.py MODEL.gguf COPY.gguf

The copy is a model that a bad quantisation has broken, for testing the checks of replies. It keeps the Q8_0 format, so
it is exactly as fast as the original. Needs the packages gguf and numpy.
"""

import shutil
import sys

import gguf
import numpy as np

# A Q8_0 block has a scale of 2 bytes, and then 32 weights from -127 to 127.
SCALE_BYTES = 2
BLOCK_BYTES = 34
# The four values that 2 bits can stand for, in the middle of each quarter of that range.
LEVELS = np.array([-96, -32, 32, 96], dtype=np.int8)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    _, original, copy = sys.argv
    shutil.copyfile(original, copy)
    reader = gguf.GGUFReader(copy, "r+")
    for tensor in reader.tensors:
        if tensor.tensor_type == gguf.GGMLQuantizationType.Q8_0 and tensor.name.startswith("blk."):
            weights = tensor.data.reshape(-1, BLOCK_BYTES)[:, SCALE_BYTES:].view(np.int8)
            weights[...] = LEVELS[(weights.astype(np.int16) + 128) // 64]
    reader.data.flush()


if __name__ == "__main__":
    main()
