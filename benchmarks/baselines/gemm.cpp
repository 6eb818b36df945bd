// The loops of the design `gemm` after its schedule. M, N and K come from the command line.
extern "C" void gemm(const float (*__restrict A)[K], const float (*__restrict B)[N], float (*__restrict C)[N]) {
    for (int i = 0; i < M; ++i) {
        float row[N] = {};
        for (int k = 0; k < K; ++k)
            for (int j = 0; j < N; ++j) row[j] += A[i][k] * B[k][j];
        for (int j = 0; j < N; ++j) C[i][j] = row[j];
    }
}
