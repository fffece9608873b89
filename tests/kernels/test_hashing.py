import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.kernels.hashing import hash_text, random_vectors


@given(st.lists(st.text(), unique=True))
def test_a_hash_depends_on_its_own_text_alone(texts):
    hashes = hash_text(pa.array(["pad", *texts], pa.string())[1:])
    assert list(hashes) == [hash_text(pa.array([text]))[0] for text in texts]
    assert len(set(hashes)) == len(texts)


def test_vectors_of_consecutive_ids_are_uncorrelated():
    vectors = random_vectors(hash_text(pa.array(list(map(str, range(20_000))))), 6, seed=0)
    np.testing.assert_allclose(np.cov(np.hstack([vectors[1:], vectors[:-1]]).T), np.eye(12), atol=0.04)
