"""The signals stage: landmarks, gaze, smiles, blinks, speech, head gestures and liveness."""
