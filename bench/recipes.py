"""Make a benchmark's data set from public material: recipes.py NAME OUT.npy

Photos and texts come from Debian's packages, so this needs apt-get and dpkg-deb (not root).
"""

import argparse
import gzip
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]

WALLPAPERS = (
    "mate-backgrounds",
    "plasma-workspace-wallpapers",
    "ukui-wallpapers",
    "lomiri-wallpapers-16.04",
    "lomiri-wallpapers-20.04",
)
LONGEST_PHOTO_SIDE = 2600
LONGEST_TEXT_WORDS = 14

# The first 2,000 are searched for, and the others are a sample to learn from.
QUERIES_OF_OWN = 12_000
QUESTION_FORMS = {
    "noun": ("what is {}?", "what does {} mean?", "tell me about {}", "where can I find {}?"),
    "verb": ("how do you {}?", "what does it mean to {}?", "why would someone {}?"),
    "adj": ("what makes something {}?", "who is {}?", "is there another word for {}?"),
}
GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
ROBERTA_END, ROBERTA_MASK = 2, 50264
MASKED_SHARE = 0.15
LAYERS = HEADS = 12
TOKENS_PER_TEXT = 21


def unpack(folder: Path, *packages: str) -> None:
    subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
    for archive in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def sample_in_order(total: int, count: int) -> Rows:
    """Positions of a seeded sample. Source order is kept, as in a table that was loaded."""
    if total < count:
        raise SystemExit(f"the source gave {total} rows, but {count} are needed")
    return np.sort(np.random.default_rng(1).choice(total, count, replace=False))


def distinct_photos(folder: Path) -> list[Path]:
    """The largest file of each photo; the packages ship many in several sizes."""
    files = [p for p in folder.rglob("*") if p.suffix in (".jpg", ".png") and not p.is_symlink()]
    by_photo = {}
    for file in sorted(files, key=lambda p: (p.stat().st_size, p)):
        if "screenshot" not in file.name:
            theme, themed, _ = str(file).partition("/contents/")
            by_photo[theme if themed else file.name.partition("_")[0]] = file
    return sorted(by_photo.values())


def sift(folder: Path) -> Rows:
    import cv2

    unpack(folder, *WALLPAPERS)
    detector = cv2.SIFT.create(nfeatures=40_000, contrastThreshold=0.015)
    batches = []
    for file in distinct_photos(folder):
        photo = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        scale = min(1.0, LONGEST_PHOTO_SIDE / max(photo.shape))
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for side in (photo, np.ascontiguousarray(photo[:, ::-1])):
            descriptors = detector.detectAndCompute(side, None)[1]
            if descriptors is not None:
                batches.append(descriptors.astype(np.uint8))
    rows = np.concatenate(batches)
    distinct = np.sort(np.unique(rows, axis=0, return_index=True)[1])
    return np.asarray(rows[distinct[sample_in_order(len(distinct), 1_002_000)]])


def wordnet_entries(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    """A part of speech, a word, and its definition followed by examples."""
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"usr/share/wordnet/data.{part}").read_text().splitlines():
            head, has_gloss, gloss = line.partition(" | ")
            if has_gloss:
                word = head.split()[4].partition("(")[0].replace("_", " ")
                yield part, word, gloss.replace('"', "").split(";")


def wordnet_texts(folder: Path) -> Iterator[str]:
    return (text for _, _, texts in wordnet_entries(folder) for text in texts)


def gcide_texts(folder: Path) -> Iterator[str]:
    book = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes())
    yield from re.findall(r"^   \d+\. ([A-Z][^.\[\]{}\\]+)\.", book.decode("latin-1"), re.MULTILINE)


def distinct_beginnings(texts: Iterable[str]) -> list[str]:
    entries = (text.split() for text in texts)
    return list(dict.fromkeys(" ".join(w[:LONGEST_TEXT_WORDS]) for w in entries if len(w) >= 3))


def embed_dictionaries(folder: Path, model: str, count: int) -> Rows:
    from sentence_transformers import SentenceTransformer

    unpack(folder, "wordnet-base", "dict-gcide")
    texts = distinct_beginnings((*wordnet_texts(folder), *gcide_texts(folder)))
    chosen = [texts[i] for i in sample_in_order(len(texts), count)]
    encoder = SentenceTransformer(f"sentence-transformers/{model}", device="cpu")
    return np.asarray(encoder.encode(chosen, batch_size=128, show_progress_bar=True))


def fashion(folder: Path) -> Rows:
    unpack(folder, "dataset-fashion-mnist")
    images = gzip.decompress(next(folder.rglob("train-images-idx3-ubyte.gz")).read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28)


def model_file(model: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(model, name))


def token_ids(model: str, texts: list[str]) -> list[list[int]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model_file(model, "tokenizer.json"))
    tokenizer.no_padding()
    return [encoding.ids for encoding in tokenizer.encode_batch(texts)]


def embed_with_minilm(texts: list[str]) -> Rows:
    """Texts of one length go together, so none is padded."""
    import onnxruntime

    model = "Xenova/all-MiniLM-L6-v2"
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model_file(model, "onnx/model.onnx"))
    ids = token_ids(model, texts)
    lengths = np.array([len(each) for each in ids])
    rows = np.zeros((len(ids), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) // 64 + 1):
            x = np.array([ids[i] for i in batch])
            inputs = {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": 0 * x}
            rows[batch] = session.run(None, inputs)[0].mean(axis=1)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def gloss_texts(folder: Path) -> list[str]:
    unpack(folder, "wordnet-base")
    return distinct_beginnings(texts[0] for _, _, texts in wordnet_entries(folder))[:66_000]


def questions(folder: Path) -> Rows:
    """Each is about another word, which need not have its gloss among the rows."""
    unpack(folder, "wordnet-base")
    parts = {word: part for part, word, _ in wordnet_entries(folder) if part in QUESTION_FORMS}
    rng = np.random.default_rng(1)
    words = rng.choice(list(parts), QUERIES_OF_OWN, replace=False)
    return embed_with_minilm([rng.choice(QUESTION_FORMS[parts[w]]).format(w) for w in words])


class LanguageModel:
    """Its weights, and the steps that GPT-2 and RoBERTa share. A state has a line a token."""

    def __init__(self, name: str) -> None:
        from safetensors.numpy import load_file

        self.name = name
        weights = load_file(model_file(name, "model.safetensors"))
        self.weights: dict[str, Rows] = {k.removeprefix("roberta."): w for k, w in weights.items()}

    def normalized(self, x: Rows, name: str) -> Rows:
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        return np.asarray(x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])

    def linear(self, x: Rows, name: str) -> Rows:
        matrix = self.weights[f"{name}.weight"]
        product = x @ (matrix if self.name == GPT2 else matrix.T)
        return np.asarray(product + self.weights[f"{name}.bias"])


def gelu(x: Rows) -> Rows:
    return np.asarray(x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))) / 2)


def attention(parts: Iterable[Rows], barred: Rows) -> Rows:
    """`barred` is minus infinity where one position may not see another."""
    query, key, value = (
        part.reshape(-1, len(barred), HEADS, part.shape[1] // HEADS).swapaxes(1, 2)
        for part in parts
    )
    scores = query @ key.swapaxes(2, 3) / key.shape[3] ** 0.5 + barred
    shares = np.exp(scores - scores.max(axis=3, keepdims=True))
    mixed = shares / shares.sum(axis=3, keepdims=True) @ value
    return np.asarray(mixed.swapaxes(1, 2).reshape(-1, HEADS * key.shape[3]))


def run_gpt2(model: LanguageModel, ids: Rows) -> Rows:
    """The last hidden state at each position of each text."""
    length, weights = ids.shape[1], model.weights
    future = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    state = (weights["wte.weight"][ids] + weights["wpe.weight"][:length]).reshape(ids.size, -1)
    for layer in (f"h.{i}" for i in range(LAYERS)):
        parts = model.linear(model.normalized(state, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        state += model.linear(attention(np.hsplit(parts, 3), future), f"{layer}.attn.c_proj")
        x = gelu(model.linear(model.normalized(state, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"))
        state += model.linear(x, f"{layer}.mlp.c_proj")
    return model.normalized(state, "ln_f").reshape(*ids.shape, -1)


def run_roberta(model: LanguageModel, ids: Rows) -> Rows:
    """What its head multiplies by the vocabulary, at each position of each text."""

    def added(x: Rows, name: str) -> Rows:
        return model.normalized(state + model.linear(x, f"{name}.dense"), f"{name}.LayerNorm")

    length = ids.shape[1]
    words, positions, types = (
        model.weights[f"embeddings.{kind}_embeddings.weight"]
        for kind in ("word", "position", "token_type")
    )
    inputs = words[ids] + positions[2 : length + 2] + types[0]
    state = model.normalized(inputs.reshape(ids.size, -1), "embeddings.LayerNorm")
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        names = (f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
        mixed = attention([model.linear(state, n) for n in names], np.zeros(length, np.float32))
        state = added(mixed, f"{layer}.attention.output")
        state = added(gelu(model.linear(state, f"{layer}.intermediate.dense")), f"{layer}.output")
    state = gelu(model.linear(state, "lm_head.dense"))
    return model.normalized(state, "lm_head.layer_norm").reshape(*ids.shape, -1)


def sayings(folder: Path, model: str) -> Rows:
    """The first tokens of enough texts for each but the very first to give one query."""
    unpack(folder, "fortunes")
    files = sorted(p for p in folder.glob("usr/share/games/fortunes/*") if not p.suffix)
    entries = (text for file in files for text in file.read_text().split("\n%\n"))
    texts = token_ids(model, list(dict.fromkeys(" ".join(text.split()) for text in entries)))
    beginnings = np.array([ids[:TOKENS_PER_TEXT] for ids in texts if len(ids) >= TOKENS_PER_TEXT])
    count = QUERIES_OF_OWN // (TOKENS_PER_TEXT - 1)
    return np.asarray(np.random.default_rng(1).choice(beginnings, count, replace=False))


def hidden_states(run: Callable[[LanguageModel, Rows], Rows], name: str, ids: Rows) -> Rows:
    """First positions are left out, since they are all alike."""
    model = LanguageModel(name)
    batches = [run(model, b)[:, 1:TOKENS_PER_TEXT] for b in np.array_split(ids, len(ids) // 20)]
    return np.concatenate(batches).reshape(QUERIES_OF_OWN, -1)


def states(folder: Path) -> Rows:
    """The best tokens for one are those likeliest to come next."""
    return hidden_states(run_gpt2, GPT2, sayings(folder, GPT2))


def masked(folder: Path) -> Rows:
    """The best tokens for one are those likeliest to stand in its place."""
    ids = sayings(folder, ROBERTA)
    ids[:, 1:][np.random.default_rng(1).random(ids[:, 1:].shape) < MASKED_SHARE] = ROBERTA_MASK
    return hidden_states(run_roberta, ROBERTA, np.insert(ids, TOKENS_PER_TEXT, ROBERTA_END, axis=1))


RECIPES: dict[str, Callable[[Path], Rows]] = {
    "sift": sift,
    "minilm": lambda folder: embed_dictionaries(folder, "all-MiniLM-L6-v2", 202_000),
    "mpnet": lambda folder: embed_dictionaries(folder, "all-mpnet-base-v2", 52_000),
    "fashion": fashion,
    "tokens": lambda _: LanguageModel(GPT2).weights["wte.weight"],
    "glosses": lambda folder: embed_with_minilm(gloss_texts(folder)),
    "questions": questions,
    "states": states,
    "vocabulary": lambda _: LanguageModel(ROBERTA).weights["embeddings.word_embeddings.weight"],
    "masked": masked,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = RECIPES[arguments.name](Path(folder))
    # An interrupted run must not leave a file that looks finished.
    partial = arguments.out.with_suffix(".partial.npy")
    np.save(partial, rows)
    partial.rename(arguments.out)


if __name__ == "__main__":
    main()
