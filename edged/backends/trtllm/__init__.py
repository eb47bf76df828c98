"""The `trtllm` back end: TensorRT-LLM W8A16 engines, driven through plain `Session` objects."""
