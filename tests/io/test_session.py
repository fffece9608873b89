from recsys_spark.io.session import with_our_defaults


def test_submitted_settings_beat_our_defaults():
    ours = with_our_defaults({})
    submitted = dict.fromkeys(ours, "the user's") | {"spark.master": "yarn"}
    assert "spark.executor.extraJavaOptions" in ours
    assert with_our_defaults(submitted) == submitted


def test_our_java_options_cannot_clash_with_a_cluster_s_collector():
    assert "GC" not in with_our_defaults({})["spark.executor.extraJavaOptions"]
