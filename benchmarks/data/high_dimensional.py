"""Real data of many dimensions, as shuffled float32 rows: points come from the front, and queries from the back."""

import gzip
import importlib.metadata

import numpy as np

from benchmarks.data.store import Dataset, cached, debian_package


def glosses() -> np.ndarray:
    return _glosses().vectors


def fashion_mnist() -> np.ndarray:
    return _fashion_mnist().vectors


@cached
def labelled_fashion_mnist() -> Dataset:
    """The same images, each with one of ten kinds of article."""
    with debian_package("dataset-fashion-mnist") as root:
        files = [root / f"usr/share/datasets/fashion-mnist/{part}-labels-idx1-ubyte.gz" for part in ("train", "t10k")]
        labels = np.concatenate([np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8)[8:] for file in files])
    return Dataset(fashion_mnist(), np.random.default_rng(0).permutation(labels).astype(np.int64))


@cached
def _glosses() -> Dataset:
    """117,659 x 256, of unit length: the mean WordLlama token vector of each gloss in Princeton's WordNet 3.0."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    with debian_package("wordnet-base") as root:
        files = [root / f"usr/share/wordnet/data.{part}" for part in ("noun", "verb", "adj", "adv")]
        lines = [line for file in files for line in file.read_text().splitlines()]
    texts = [line.split("|", 1)[1].strip() for line in lines if not line.startswith(" ")]
    package = importlib.metadata.distribution("wordllama").locate_file("wordllama")
    table = load_file(package / "weights/l2_supercat_256.safetensors")["embedding.weight"].astype(np.float32)
    tokenizer = Tokenizer.from_file(str(package / "tokenizers/l2_supercat_tokenizer_config.json"))
    means = np.array([table[text.ids].mean(0) for text in tokenizer.encode_batch_fast(texts, add_special_tokens=False)])
    return Dataset(np.random.default_rng(0).permutation(means / np.linalg.norm(means, axis=1, keepdims=True)))


@cached
def _fashion_mnist() -> Dataset:
    """70,000 x 784: the pixels of Zalando's article images."""
    with debian_package("dataset-fashion-mnist") as root:
        files = [root / f"usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
        pixels = np.concatenate([np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8)[16:] for file in files])
    return Dataset(np.random.default_rng(0).permutation(pixels.reshape(-1, 784)).astype(np.float32))
