"""The units of time and the reserved tokens, on which every package agrees."""

SAMPLE_RATE = 16000
FRAMES_PER_SECOND = 50

BOUNDARY = 0  # the CTC blank, and both ends of a sentence
UNKNOWN = 1
