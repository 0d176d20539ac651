"""The embeddings that run after a frame's result."""

from face_svm_ros.media.scenes import load_hopper_portrait


def test_only_a_decided_track_is_embedded_after_its_result(
    pipeline, identifier, enroller, grace_embedding, monkeypatch
):
    enroller.add_embeddings("Grace", [grace_embedding])
    steps, image, compute_embedding = [], load_hopper_portrait(), enroller.model.compute_embedding
    monkeypatch.setattr(
        enroller.model,
        "compute_embedding",
        lambda crop: steps.append("embedding") or compute_embedding(crop),
    )
    frames = []
    for index in range(30):
        detections = pipeline._detector.track_faces(image, index / 10)
        identifier.process(detections, on_result=lambda result: steps.append(result.faces[0].name))
        frames.append(tuple(steps))
        steps.clear()
    first_named_index = frames.index(("embedding", "Grace"))
    assert set(frames[first_named_index + 1 :]) == {("Grace",), ("Grace", "embedding")}
