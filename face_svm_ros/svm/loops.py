# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
# mypy: ignore-errors
"""The per-pixel and per-window inner loops, which the build compiles with Cython.

These functions do not validate array shapes; their callers must. Dot products use 16-bit integers,
which compilers vectorize on every CPU architecture, with identical results.

In cmake/loops.flags, `max-completely-peel-times` stops GCC from unrolling the short loops before
it vectorizes them, and `-ffp-contract=off` disables the fused multiply-adds that would round
differently on Arm.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memset

Index = cython.typedef(cython.Py_ssize_t)
Byte = cython.typedef(cython.uchar)
Lanes = cython.typedef(cython.ulonglong)  # Four 16-bit counters, added in one operation.


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _multiply_rows(
    values: cython.p_short,
    weights: cython.p_short,
    length: Index,
    row_count: Index,
    out: cython.p_int,
) -> cython.void:
    """Compute `out = weights @ values`, four rows at a time to reuse each load of `values`."""
    row: Index
    i: Index
    for row in range(0, row_count - 3, 4):
        first: cython.p_short = weights + row * length
        a: cython.int = 0
        b: cython.int = 0
        c: cython.int = 0
        d: cython.int = 0
        for i in range(length):
            a += values[i] * first[i]
            b += values[i] * first[i + length]
            c += values[i] * first[i + 2 * length]
            d += values[i] * first[i + 3 * length]
        out[row], out[row + 1], out[row + 2], out[row + 3] = a, b, c, d
    for row in range(row_count - row_count % 4, row_count):
        a = 0
        for i in range(length):
            a += values[i] * weights[row * length + i]
        out[row] = a


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _differentiate_row(
    pixels: cython.p_uchar, stride: Index, length: Index, out: cython.p_short
) -> cython.void:
    """Write `length` vertical differences, then the horizontal ones, then the Laplacians."""
    x: Index
    for x in range(length):
        out[x] = pixels[x + stride] - pixels[x - stride]
    for x in range(length):
        out[length + x] = pixels[x + 1] - pixels[x - 1]
    for x in range(length):
        neighbors: cython.short = pixels[x + stride] + pixels[x - stride] + pixels[x + 1]
        out[2 * length + x] = 4 * pixels[x] - pixels[x - 1] - neighbors


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sum_row_votes(
    pixels: cython.p_uchar,
    derivatives: cython.p_short,
    cell_size: Index,
    block_count: Index,
    gradient_offsets: cython.p_int,
    gradient_votes: cython.p_ulonglong,
    ridge_votes: cython.p_ulonglong,
    totals: cython.p_ulonglong,
    moments: cython.p_ulonglong,
) -> cython.void:
    """Sum the votes of each `cell_size` pixels: plainly, and by distance from the right edge."""
    total = cython.declare(Lanes[4])
    moment = cython.declare(Lanes[4])
    length: Index = cell_size * block_count
    dx: cython.p_short = derivatives + length
    laplacian: cython.p_short = dx + length
    block: Index
    x: Index
    k: Index
    for block in range(block_count):
        for k in range(4):
            total[k] = moment[k] = 0
        # Ridge and intensity votes are summed separately, so that the gradient sum is vectorized.
        extra_total: Lanes = 0
        extra_moment: Lanes = 0
        for x in range(block * cell_size, (block + 1) * cell_size):
            votes: cython.p_ulonglong = gradient_votes + (
                gradient_offsets[derivatives[x]] + gradient_offsets[511 + dx[x]]
            )
            for k in range(4):
                total[k] += votes[k]
            extra_total += ridge_votes[laplacian[x]] + (cython.cast(Lanes, pixels[x]) << 48)
            extra_moment += extra_total
            for k in range(4):
                moment[k] += total[k]
        for k in range(4):
            totals[4 * block + k] = total[k]
        for k in range(4):
            moments[4 * block + k] = moment[k]
        totals[4 * block + 3] += extra_total
        moments[4 * block + 3] += extra_moment


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _pool_row(
    totals: cython.p_short,
    moments: cython.p_short,
    length: Index,
    cell_size: cython.short,
    row_in_cell: Index,
    above: cython.p_float,
) -> cython.void:
    """Add a row's votes to the four nearest cells, with bilinear weights.

    `totals` and `moments` have a block of zeros before their start and at their end.
    """
    lower_weight: cython.float = (row_in_cell + 0.5) / (
        2 * cell_size * cell_size * cell_size * cell_size
    )
    upper_weight: cython.float = 0.5 / (cell_size * cell_size * cell_size) - lower_weight
    below: cython.p_float = above + length
    left_factor: cython.short = 2 * cell_size + 1
    k: Index
    for k in range(length):
        pooled: cython.short = (
            2 * (moments[k] - moments[k - 16]) - totals[k] + left_factor * totals[k - 16]
        )
        above[k] += upper_weight * pooled
        below[k] += lower_weight * pooled


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _normalize_cells(
    sums: cython.p_float,
    rows: Index,
    columns: Index,
    noise_floor: cython.float,
    out: cython.p_uchar,
) -> cython.void:
    """Normalize each inner cell by its 3x3 neighborhood's gradient energy; take square roots."""
    levels = cython.declare(cython.int[16])
    limit: cython.float = 255
    y: Index
    x: Index
    j: Index
    k: Index
    for y in range(rows):
        for x in range(columns):
            energy: cython.float = 0
            brightness: cython.float = 0
            for j in range(3):
                row: cython.p_float = sums + 16 * (columns + 2) * min(max(y + j, 1), rows)
                for k in range(3):
                    column: Index = min(max(x + k, 1), columns)
                    energy += row[16 * column + 14]
                    brightness += row[16 * column + 15]
            gain: cython.float = 300000 / (energy + 9 * noise_floor)
            cell: cython.p_float = sums + 16 * ((y + 1) * (columns + 2) + x + 1)
            for k in range(16):
                levels[k] = cython.cast(cython.int, min(sqrtf(gain * cell[k]), limit))
            for k in range(16):
                out[k] = levels[k]
            contrast: cython.float = cell[15] - brightness / 9
            contrast_level: cython.float = sqrtf(0.2 * gain * abs(contrast))
            contrast_level = max(128 + (contrast_level if contrast > 0 else -contrast_level), 0)
            out[14] = cython.cast(cython.int, min(sqrtf(gain * cell[14] / 2), limit))
            out[15] = cython.cast(cython.int, min(contrast_level, limit))
            out += 16


def compute_histograms(
    images: "const unsigned char[:, :, ::1]",
    cell_size: Index,
    gradient_offsets: cython.int[:, ::1],
    gradient_votes: Lanes[::1],
    ridge_votes: Lanes[::1],
    noise_floor: cython.float,
    out: Byte[:, :, :, ::1],
) -> None:
    """Pool each pixel's 16 votes into cells and normalize them, for each of `images`."""
    rows: Index = out.shape[1]
    columns: Index = out.shape[2]
    row_length: Index = 16 * (columns + 2)
    width: Index = cell_size * (columns + 1)
    sums: cython.float[::1] = np.empty((rows + 2) * row_length, np.float32)
    buffer: cython.short[::1] = np.zeros(16 + 2 * row_length + 3 * width, np.int16)
    totals: cython.p_short = cython.address(buffer[16])
    moments: cython.p_short = totals + row_length
    derivatives: cython.p_short = moments + row_length
    index: Index
    y: Index
    with cython.nogil:
        for index in range(images.shape[0]):
            memset(cython.address(sums[0]), 0, sums.shape[0] * cython.sizeof(cython.float))
            for y in range((rows + 1) * cell_size):
                pixels = cython.cast(cython.p_uchar, cython.address(images[index, y + 1, 1]))
                _differentiate_row(pixels, images.shape[2], width, derivatives)
                _sum_row_votes(
                    pixels,
                    derivatives,
                    cell_size,
                    columns + 1,
                    cython.address(gradient_offsets[0, 255]),
                    cython.address(gradient_votes[0]),
                    cython.address(ridge_votes[1020]),
                    cython.cast(cython.p_ulonglong, totals),
                    cython.cast(cython.p_ulonglong, moments),
                )
                above = cython.address(sums[y // cell_size * row_length])
                _pool_row(totals, moments, row_length, cell_size, y % cell_size, above)
            cells = cython.address(out[index, 0, 0, 0])
            _normalize_cells(cython.address(sums[0]), rows, columns, noise_floor, cells)


def multiply_matrix_vector(
    values: cython.short[::1], weights: cython.short[:, ::1], out: cython.int[::1]
) -> None:
    """Compute `out = weights @ values`."""
    with cython.nogil:
        _multiply_rows(
            cython.address(values[0]),
            cython.address(weights[0, 0]),
            weights.shape[1],
            weights.shape[0],
            cython.address(out[0]),
        )


def compute_max_template_scores(
    cells: "const unsigned char[:, ::1]",
    templates: cython.short[:, ::1],
    bias: "const int[::1]",
    template_cells: Index,
    out: cython.int[:, ::1],
) -> None:
    """Write the maximum output of the linear SVMs `templates` at each window position to `out`.

    The outermost ring of cells is skipped. `cells` has 16 columns per cell, and a template covers
    `template_cells` x `template_cells` cells.
    """
    # One column of windows is copied out at a time, which makes each window contiguous.
    strip: cython.short[:, ::1] = np.empty((cells.shape[0], 16 * template_cells), np.int16)
    scores: cython.int[::1] = np.empty(templates.shape[0], np.int32)
    width: Index = 16 * template_cells
    x: Index
    y: Index
    k: Index
    with cython.nogil:
        for x in range(out.shape[1]):
            for y in range(cells.shape[0] - 2):
                target: cython.p_short = cython.address(strip[y, 0])
                for k in range(width):
                    target[k] = cells[y + 1, 16 * (x + 1) + k]
            for y in range(out.shape[0]):
                _multiply_rows(
                    cython.address(strip[y, 0]),
                    cython.address(templates[0, 0]),
                    templates.shape[1],
                    templates.shape[0],
                    cython.address(scores[0]),
                )
                best: cython.int = scores[0] + bias[0]
                for k in range(1, templates.shape[0]):
                    best = max(best, scores[k] + bias[k])
                out[y, x] = best


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pow4(x: cython.float) -> cython.float:
    return (x * x) * (x * x)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _exp(x: cython.float) -> cython.float:
    """Approximate `exp(x)` for `x` in [-25, 0]. Unlike the C library's `exp`, it is vectorized."""
    one: cython.float = 1
    x /= 64
    x = one + x * (one + x * (one / 2 + x * (one / 6 + x * (one / 24))))
    return _pow4(_pow4(_pow4(x)))


def accumulate_kernel_outputs(
    features: "const unsigned char[:, ::1]",
    projection: cython.short[:, ::1],
    scale: "const float[::1]",
    offset: "const float[::1]",
    support_vectors: cython.short[:, ::1],
    squared_norms: "const float[::1]",
    fixed_point_scale: cython.float,
    weights: "const float[:, ::1]",
    out: cython.float[:, ::1],
) -> None:
    """Add `weights @ exp(-|z - support_vectors|^2)` to `out`, for each row's projection `z`.

    `squared_norms` are those of `support_vectors`. The rows of `weights` are zero-padded to a
    multiple of 8.
    """
    dimension_count: Index = projection.shape[0]
    vector_count: Index = support_vectors.shape[0]
    widened: cython.short[::1] = np.empty(projection.shape[1], np.int16)
    kernel: cython.float[::1] = np.zeros(weights.shape[1], np.float32)
    sums = cython.declare(cython.float[8])
    min_exponent: cython.float = -25
    products: cython.int[::1] = np.empty(max(dimension_count, vector_count), np.int32)
    point: cython.short[::1] = np.empty(dimension_count, np.int16)
    product_scale: cython.float = 1 / (fixed_point_scale * fixed_point_scale)
    row: Index
    i: Index
    j: Index
    k: Index
    with cython.nogil:
        for row in range(features.shape[0]):
            for i in range(projection.shape[1]):
                widened[i] = features[row, i]
            _multiply_rows(
                cython.address(widened[0]),
                cython.address(projection[0, 0]),
                projection.shape[1],
                dimension_count,
                cython.address(products[0]),
            )
            squared_norm: cython.float = 0
            for i in range(dimension_count):
                value: cython.float = fixed_point_scale * (products[i] * scale[i] + offset[i])
                point[i] = cython.cast(cython.int, min(max(value, -32000), 32000) + 32768.5) - 32768
                squared_norm += product_scale * point[i] * point[i]
            # Far from every support vector the kernel is 0, and the products could overflow.
            if squared_norm > 400:
                continue
            _multiply_rows(
                cython.address(point[0]),
                cython.address(support_vectors[0, 0]),
                dimension_count,
                vector_count,
                cython.address(products[0]),
            )
            for i in range(vector_count):
                cross_term: cython.float = (product_scale + product_scale) * products[i]
                kernel[i] = _exp(max(cross_term - squared_norm - squared_norms[i], min_exponent))
            for k in range(weights.shape[0]):
                for j in range(8):
                    sums[j] = 0
                for i in range(0, weights.shape[1], 8):
                    for j in range(8):
                        sums[j] += kernel[i + j] * weights[k, i + j]
                for j in range(8):
                    out[row, k] += sums[j]
