"""Free text as words and Porter stems. A word is a run of letters or digits, in lower case."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fourfold.data.sets import Sets
from fourfold.io.values import mask_of

_BETWEEN_WORDS = r"[^\pL\pN\pM][^\pL\pN]*"  # an accent or vowel sign belongs to its letter


def words_of(texts: pa.Array) -> tuple[pa.Array, Sets]:
    """The distinct words of some texts, and each text's words as positions among them."""
    # Cutting at spaces is cheap, and leaves few distinct chunks for the regular expression.
    spaced = pc.ascii_split_whitespace(texts)
    chunks = spaced.flatten().dictionary_encode()
    lowered = pc.utf8_lower(chunks.dictionary)
    parts = pc.split_pattern_regex(pc.binary_join_element_wise("", lowered, " "), _BETWEEN_WORDS)
    is_word = pc.not_equal(parts.flatten(), "")
    words = parts.flatten().filter(is_word).dictionary_encode()
    by_chunk = Sets(_starts(parts), np.arange(len(is_word), dtype=np.int32)).where(mask_of(is_word))
    in_order = Sets(by_chunk.starts, words.indices.to_numpy()).take(chunks.indices.to_numpy())
    return words.dictionary, Sets(in_order.starts[_starts(spaced)], in_order.items)


def stems(words: pa.Array) -> pa.Array:
    """The Porter stem of each lower-case word. "s", which the algorithm erases, is its own."""
    import Stemmer

    listed = words.to_pylist()
    stemmed = Stemmer.Stemmer("porter", 0).stemWords(listed)  # one each: they are not thread-safe
    return pa.array([stem or word for stem, word in zip(stemmed, listed)], pa.string())


def _starts(lists: pa.Array) -> np.ndarray:
    return lists.offsets.to_numpy().astype(np.int64)
