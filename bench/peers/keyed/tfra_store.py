"""The cuckoo tables of TensorFlow Recommenders Addons, in this process.

Adagrad's state has a table of its own, as with TFRA's optimizers. A push makes the same lookups and
inserts as they do, but with none of Keras around them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding

from peers.keyed.work import BATCH, EPS, LR, WIDTH, Store, batches_of, keys_of, rows_of


def _traced(function: Callable[..., Any], *arguments: Any) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


@contextmanager
def filled(count: int) -> Iterator[list[Store]]:
    rows, sums = (
        dynamic_embedding.CuckooHashTable(
            tf.int64, tf.float32, tf.zeros(WIDTH), name, checkpoint=False, init_size=count
        )
        for name in ("rows", "sums")
    )
    for numbers in batches_of(count):
        rows.insert(keys_of(numbers), rows_of(numbers))
        sums.insert(keys_of(numbers), tf.zeros((len(numbers), WIDTH)))
    assert int(rows.size()) == int(sums.size()) == count

    def push(keys: Any, gradients: Any) -> None:
        distinct, places = tf.unique(keys)
        summed = tf.math.unsorted_segment_sum(gradients, places, tf.size(distinct))
        new_sums = sums.lookup(distinct) + tf.square(summed)
        rows.insert(distinct, rows.lookup(distinct) - LR * summed / (tf.sqrt(new_sums) + EPS))
        sums.insert(distinct, new_sums)

    def assign(keys: Any, values: Any) -> None:
        rows.insert(keys, values)

    keys, values = tf.TensorSpec([BATCH], tf.int64), tf.TensorSpec([BATCH, WIDTH])
    eager = {"pull": rows.lookup, "sums": sums.lookup, "push": push, "assign": assign}
    traced = {
        "pull": _traced(rows.lookup, keys),
        "sums": _traced(sums.lookup, keys),
        "push": _traced(push, keys, values),
        "assign": _traced(assign, keys, values),
    }
    yield [Store(count, calls, convert=tf.constant) for calls in (traced, eager)]
