// Transposes of cells of CELL elements. `axes` holds the loops of the rows, then of the columns,
// then the rest. Rows lie `row_step` apart in the destination, and columns `column_step` apart in
// the source. Each work-group takes one tile of SIDE by SIDE cells.

#define TILE_ARGUMENTS \
    long row_rank, long column_rank, long outer_rank, long rows, long columns, long row_step, long column_step

// Finds this group's tile: its corner, and how much of it lies inside the matrix.
#define FIND_TILE \
    INDEX across = ((INDEX)columns - 1) / SIDE + 1, down = ((INDEX)rows - 1) / SIDE + 1; \
    INDEX group = get_group_id(0), left = group % across * SIDE, top = group / across % down * SIDE; \
    int width = min((INDEX)SIDE, (INDEX)columns - left), height = min((INDEX)SIDE, (INDEX)rows - top); \
    Offset corner = locate(axes + row_rank + column_rank, outer_rank, group / across / down); \
    corner.src += (INDEX)src_start + left * (INDEX)column_step; \
    corner.dst += (INDEX)dst_start + top * (INDEX)row_step

#ifdef LOCAL_TILES

// For GPUs. Neighbouring items read along a row, and after the barrier write along a column. The
// extra cell on each row of the tile spreads a column over all banks of local memory.
__kernel void transpose(OPERANDS, TILE_ARGUMENTS) {
    __local S tile[SIDE][(SIDE + 1) * CELL];
    __local INDEX row_src[SIDE], column_dst[SIDE];
    FIND_TILE;
    int item = get_local_id(0), items = get_local_size(0);
    for (int i = item; i < SIDE; i += items) {
        if (i < height) row_src[i] = corner.src + locate(axes, row_rank, top + i).src;
        if (i < width) column_dst[i] = corner.dst + locate(axes + row_rank, column_rank, left + i).dst;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < SIDE * SIDE * CELL; i += items) {
        int row = i / (SIDE * CELL), column = i / CELL % SIDE, part = i % CELL;
        if (row < height && column < width) tile[row][column * CELL + part] = src[row_src[row] + column * (INDEX)column_step + part];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < SIDE * SIDE * CELL; i += items) {
        int column = i / (SIDE * CELL), row = i / CELL % SIDE, part = i % CELL;
        if (row < height && column < width) {
            INDEX here = column_dst[column] + row * (INDEX)row_step + part;
            dst[here] = convert(tile[row][column * CELL + part], here);
        }
    }
}

#else

// For CPUs, where a group is one item. It takes its tile in blocks of 16 by 16, which it
// transposes in vectors if the host names their type S16.
__kernel void transpose(OPERANDS, TILE_ARGUMENTS) {
    INDEX row_src[SIDE], column_dst[SIDE];
    FIND_TILE;
    for (int i = 0; i < height; i++) row_src[i] = corner.src + locate(axes, row_rank, top + i).src;
    for (int i = 0; i < width; i++) column_dst[i] = corner.dst + locate(axes + row_rank, column_rank, left + i).dst;

    for (int x = 0; x < width; x += 16) {
        for (int y = 0; y < height; y += 16) {
#ifdef S16
            if (x + 16 <= width && y + 16 <= height) {
                S16 v[16], w[16];
#pragma unroll
                for (int i = 0; i < 16; i++) v[i] = vload16(0, src + (row_src[y + i] + x));
#pragma unroll
                for (int round = 0; round < 4; round++) {
#pragma unroll
                    for (int i = 0; i < 8; i++) {
                        S16 a = v[i], b = v[i + 8];
                        w[2 * i] = (S16)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3, a.s4, b.s4, a.s5, b.s5, a.s6, b.s6, a.s7, b.s7);
                        w[2 * i + 1] = (S16)(a.s8, b.s8, a.s9, b.s9, a.sa, b.sa, a.sb, b.sb, a.sc, b.sc, a.sd, b.sd, a.se, b.se, a.sf, b.sf);
                    }
#pragma unroll
                    for (int i = 0; i < 16; i++) v[i] = w[i];
                }
                for (int i = 0; i < 16; i++) {
                    long here = column_dst[x + i] + y;
#ifdef CONVERTS
                    for (int j = 0; j < 16; j++) dst[here + j] = convert(((const S *)v)[16 * i + j], here + j);
#else
                    vstore16(v[i], 0, dst + here);
#endif
                }
                continue;
            }
#endif
            for (int column = x; column < min(x + 16, width); column++) {
                for (int row = y; row < min(y + 16, height); row++) {
                    long from = row_src[row] + column * column_step, here = column_dst[column] + row * row_step;
#pragma unroll
                    for (int part = 0; part < CELL; part++) dst[here + part] = convert(src[from + part], here + part);
                }
            }
        }
    }
}

#endif
