"""With this folder on PYTHONPATH, every Python process believes that it is on an Orin."""

import sys

# The stand-in's trtllm-build needs no GPU, and starts far sooner without torch.
if "edged.backends.trtllm.compiler" not in sys.orig_argv:
    import pretend

    pretend.gpu(setattr)
