"""Make a benchmark's data set from public material: recipes.py NAME OUT.npy

Photos and dictionaries come from Debian's packages, so this needs apt-get and dpkg-deb (not root).
"""

import argparse
import gzip
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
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


def wordnet_texts(folder: Path) -> Iterator[str]:
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"usr/share/wordnet/data.{part}").read_text().splitlines():
            yield from line.partition(" | ")[2].replace('"', "").split(";")


def gcide_texts(folder: Path) -> Iterator[str]:
    book = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes())
    yield from re.findall(r"^   \d+\. ([A-Z][^.\[\]{}\\]+)\.", book.decode("latin-1"), re.MULTILINE)


def embed_dictionaries(folder: Path, model: str, count: int) -> Rows:
    from sentence_transformers import SentenceTransformer

    unpack(folder, "wordnet-base", "dict-gcide")
    entries = (text.split() for text in (*wordnet_texts(folder), *gcide_texts(folder)))
    texts = list(dict.fromkeys(" ".join(w[:LONGEST_TEXT_WORDS]) for w in entries if len(w) >= 3))
    chosen = [texts[i] for i in sample_in_order(len(texts), count)]
    encoder = SentenceTransformer(f"sentence-transformers/{model}", device="cpu")
    return np.asarray(encoder.encode(chosen, batch_size=128, show_progress_bar=True))


def fashion(folder: Path) -> Rows:
    unpack(folder, "dataset-fashion-mnist")
    images = gzip.decompress(next(folder.rglob("train-images-idx3-ubyte.gz")).read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28)


def tokens(_: Path) -> Rows:
    from transformers import AutoModel

    table = AutoModel.from_pretrained("openai-community/gpt2").get_input_embeddings()
    return np.asarray(table.weight.detach().numpy())


RECIPES: dict[str, Callable[[Path], Rows]] = {
    "sift": sift,
    "minilm": lambda folder: embed_dictionaries(folder, "all-MiniLM-L6-v2", 202_000),
    "mpnet": lambda folder: embed_dictionaries(folder, "all-mpnet-base-v2", 52_000),
    "fashion": fashion,
    "tokens": tokens,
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
