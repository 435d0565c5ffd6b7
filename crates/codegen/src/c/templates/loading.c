
$_status $_load($_weights *weights, const void *bytes, size_t size) {
    const unsigned char *file = bytes;
    const uint64_t checksum[2] = {{checksum}};
    uint64_t header[5], sum = 0, sums = 0;
    weights->bytes = NULL;
    if (size < sizeof header || memcmp(file, "{magic}", 8) != 0) return @_NOT_WEIGHTS;
    memcpy(header, file, sizeof header);
    if (header[1] != {format}) return @_WRONG_VERSION;
    if (header[2] != @_WEIGHTS_BYTES || header[3] != checksum[0] || header[4] != checksum[1]) return @_WRONG_MODEL;
    if (size != @_WEIGHTS_BYTES) return @_DAMAGED;
    if ((uintptr_t)file % 8 != 0) return @_MISALIGNED;
    for (size_t at = {header_bytes}; at < size; at += 4) {
        uint32_t word;
        memcpy(&word, file + at, 4);
        sum += word;
        sums += sum;
    }
    if (sum != checksum[0] || sums != checksum[1]) return @_DAMAGED;
    weights->bytes = file;
    return @_OK;
}
