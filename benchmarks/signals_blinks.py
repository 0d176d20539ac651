"""The blinks of the benchmark's clips: frame indices, by file name.

They are model labels: the dips in MediaPipe's eye aperture, from `scipy.signal.find_peaks` with a
window of 25 frames. A dip's prominence is relative to the upper quartile of its clip's apertures.
"""

BLINK_FRAMES = {
    "bbaf3s": [24, 32, 41],
    "bbwm5s": [8, 24, 37, 43],
    "bginzn": [4, 20, 40, 46],
    "brif7a": [13, 25, 47, 53, 58],
    "bwbg9s": [38, 44, 52],
    "lbaq7a": [7, 37, 42, 48],
    "lbwy7s": [43, 52],
    "lgwg3s": [33, 40],
    "lrik5a": [34, 47],
    "lwbs2p": [8, 35, 44, 51],
    "pbav3s": [18, 44, 67],
    "pbwxzn": [39],
    "pgwe7s": [39, 47, 66],
    "pric5a": [42, 51],
    "pwbk2p": [46],
    "sbahzp": [2, 7, 15, 34, 40, 50],
    "sbwo2p": [39, 52],
    "sgio9a": [38, 43],
    "srbu7s": [16, 36, 42, 51],
    "swavzp": [6, 22, 40],
    "no": [19],
    "yes": [56],
    "eat": [29, 43],
}
"""A prominence of 0.35 or more."""

PARTIAL_BLINK_FRAMES = {
    "lbwy7s": [38],
    "pbav3s": [9],
    "swavzp": [17],
    "brother": [46],
    "no": [57],
    "walk": [65, 83],
    "sister": [24, 40],
}
"""A prominence from 0.2 to 0.35. These count neither way."""
