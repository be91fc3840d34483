"""Transformer embeddings of passages, and of the titles and questions that ask for them.

The text is Princeton's WordNet 3.0. The model is all-MiniLM-L6-v2 (Apache 2.0), in Xenova's 8-bit ONNX export.
"""

import numpy as np

from benchmarks.data.store import Dataset, cached, debian_package

_MODEL = "Xenova/all-MiniLM-L6-v2"
_PASSAGES, _QUERIES = 24_000, 4_000
_MOST_TOKENS, _TEXTS_PER_RUN = 32, 50


def minilm() -> dict[str, np.ndarray]:
    """Unit vectors of 384 dimensions, by kind: "passage", "title" and "question"."""
    vectors, kinds = _minilm()
    return {kind: vectors[kinds == kind] for kind in ("passage", "title", "question")}


@cached
def _minilm() -> Dataset:
    texts, kinds = _texts()
    return Dataset(_embed(texts), kinds)


def _texts() -> tuple[list[str], np.ndarray]:
    """Definitions of nouns, the words that some of them define, and questions about others."""
    with debian_package("wordnet-base") as root:
        lines = [line for line in (root / "usr/share/wordnet/data.noun").read_text().splitlines() if line[0] != " "]
    lines = [lines[at] for at in np.random.default_rng(0).permutation(len(lines))[:_PASSAGES]]
    words = [line.split()[4].replace("_", " ") for line in lines[: 2 * _QUERIES]]
    passages = [line.split("|", 1)[1].strip() for line in lines]
    texts = passages + words[:_QUERIES] + [f"What does {word} mean?" for word in words[_QUERIES:]]
    return texts, np.repeat(["passage", "title", "question"], [_PASSAGES, _QUERIES, _QUERIES])


def _embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors. Texts of like length run together, so that little is padding."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(_MOST_TOKENS)
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model_quantized.onnx"), options)
    order = np.argsort([len(tokenizer.encode(text)) for text in texts], kind="stable")
    sums = np.empty((len(texts), 384), np.float32)
    for some in np.array_split(order, -(-len(texts) // _TEXTS_PER_RUN)):
        encoded = [tokenizer.encode(texts[at]) for at in some]
        for text in encoded:
            text.pad(len(encoded[-1]))
        ids, mask = np.array([text.ids for text in encoded]), np.array([text.attention_mask for text in encoded])
        [tokens] = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        sums[some] = (tokens * mask[:, :, None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
