"""What runs the model: the CPU, CUDA or TensorRT-LLM."""
