/* Runs the model on files of raw, row-major elements. Compiled by onnxsmith {version}. */

#include "model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    enum { READ, WRITTEN, SCRATCH } use;
    size_t size;
    void *data;
} block;

static bool fail(const char *subject, const char *cause) {
    fprintf(stderr, "error: %s: %s\n", subject, cause);
    return false;
}

static bool allocate(block *part) {
    part->data = aligned_alloc(@_ALIGNMENT, (part->size / @_ALIGNMENT + 1) * @_ALIGNMENT);
    return part->data || fail(part->name, "out of memory");
}

static bool read_file(block *part, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return fail(path, strerror(errno));
    bool fits = fread(part->data, 1, part->size, file) == part->size && fgetc(file) == EOF;
    if (ferror(file)) fits = fail(path, strerror(errno));
    else if (!fits) fprintf(stderr, "error: %s: %s must have %zu bytes\n", path, part->name, part->size);
    fclose(file);
    return fits;
}

static bool write_file(const block *part, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) return fail(path, strerror(errno));
    bool is_whole = fwrite(part->data, 1, part->size, file) == part->size;
    return (fclose(file) == 0 && is_whole) || fail(path, strerror(errno));
}

static bool run(const block *parts, char **arguments) {
{run}    return status == @_OK || fail(arguments[0], $_explain(status));
}

int main(int count, char **arguments) {
    block parts[] = {
{parts}    };
    const int total = sizeof parts / sizeof *parts, files = {files};
    if (count != files + 1) {
        fprintf(stderr, "usage: %s", arguments[0]);
        for (int n = 0; n < files; n++) fprintf(stderr, " %s", parts[n].name);
        fprintf(stderr, "\n");
        return 2;
    }
    bool ok = true;
    for (int n = 0; ok && n < total; n++)
        ok = allocate(&parts[n]) && (parts[n].use != READ || read_file(&parts[n], arguments[n + 1]));
    ok = ok && run(parts, arguments);
    for (int n = 0; ok && n < files; n++) ok = parts[n].use != WRITTEN || write_file(&parts[n], arguments[n + 1]);
    for (int n = 0; n < total; n++) free(parts[n].data);
    return ok ? 0 : 1;
}
