"""What a checkpoint must hold, and which tensors its engine then has."""


def parameters(model):
    """Each name's dtype and shape, for the checkpoint's config.json."""
    width = model["hidden_size"]
    halves, matrices = {}, {}
    if model["architecture"] == "WhisperEncoder":
        stack, attentions, norms = "encoder", ["attention"], ["ln_post"]
        halves["positional_embedding"] = [model["n_audio_ctx"], width]
        for name, inputs in (("conv1", model["n_mels"]), ("conv2", width)):
            halves |= {f"{name}.weight": [width, inputs, 3, 1], f"{name}.bias": [width]}
    else:
        stack, attentions = "decoder", ["self_attention", "cross_attention"]
        norms = ["final_layernorm"]
        halves["embedding.position_embedding.weight"] = [model["max_position_embeddings"], width]
        for name in ("embedding.vocab_embedding", "lm_head"):
            halves[f"{name}.weight"] = [model["vocab_size"], width]
    for index in range(model["num_hidden_layers"]):
        layer = f"{stack}_layers.{index}"
        norms += [f"{layer}.{block}_layernorm" for block in (*attentions, "mlp")]
        matrices[f"{layer}.mlp.fc"] = [width, 4 * width]
        matrices[f"{layer}.mlp.proj"] = [4 * width, width]
        for attention in attentions:
            matrices[f"{layer}.{attention}.qkv"] = [width, 3 * width]
            matrices[f"{layer}.{attention}.dense"] = [width, width]
    for name in norms:
        halves |= {f"{name}.weight": [width], f"{name}.bias": [width]}
    for name, (_, outputs) in matrices.items():
        halves |= {f"{name}.per_channel_scale": [outputs], f"{name}.bias": [outputs]}
    return {name: ["float16", shape] for name, shape in halves.items()} | {
        f"{name}.weight": ["int8", shape] for name, shape in matrices.items()
    }


def inputs(config):
    """Each name's dtype, least shape and greatest shape, for an engine's config.json."""
    model, build = config["pretrained_config"], config["build_config"]

    def fixed(dtype, *shape):
        return [dtype, list(shape), list(shape)]

    if model["architecture"] == "WhisperEncoder":
        return {
            "input_features": fixed("float16", 1, model["n_mels"], 3000),
            "input_lengths": fixed("int32", 1),
        }
    width, heads = model["hidden_size"], model["num_attention_heads"]
    prompt, audio = build["max_input_len"], build["max_encoder_input_len"]
    text = prompt + build["max_seq_len"]
    tensors = {
        "input_ids": ["int32", [1, 1], [1, prompt]],
        "position_ids": ["int32", [1, 1], [1, prompt]],
        "last_token_ids": fixed("int32", 1),
        "context_lengths": fixed("int32", 1),
        "sequence_length": fixed("int32", 1),
        "cache_indirection": ["int32", [1, 1, 0], [1, 1, text]],
        "cross_kv_cache_gen": fixed("bool", 1),
        "encoder_output": ["float16", [1, 0, width], [1, audio, width]],
        "encoder_input_lengths": fixed("int32", 1),
        "encoder_max_input_length": ["int32", [1], [audio]],
        "host_past_key_value_lengths": fixed("int32", 1),
        "host_request_types": fixed("int32", 1),
        "host_max_attention_window_sizes": fixed("int32", model["num_hidden_layers"]),
        "host_sink_token_length": fixed("int32", 1),
        "host_runtime_perf_knobs": fixed("int64", 16),
    }
    for index in range(model["num_hidden_layers"]):
        for kind, longest in (("", text), ("cross_", audio)):
            shapes = ([1, 2, heads, length, 64] for length in (0, longest))
            tensors[f"{kind}past_key_value_{index}"] = ["float16", *shapes]
    return tensors


def outputs(config, shapes):
    """Each name's dtype and shape, given the inputs' shapes."""
    model = config["pretrained_config"]
    if model["architecture"] == "WhisperEncoder":
        return {"encoder_output": ["float16", [1, 1500, model["hidden_size"]]]}
    caches = {
        name.replace("past", "present"): ["float16", list(shape)]
        for name, shape in shapes.items()
        if "past_key_value" in name and not name.startswith("host")
    }
    return {"logits": [model["logits_dtype"], [1, model["vocab_size"]]]} | caches
