/* Reads the entries of git's index, versions 2 to 4, as gitformat-index(5) lays them out. */
#include "stage/gitindex.h"

#include <sodium.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_INDEX_BYTES (256 << 20)
#define HEADER_SIZE 12
#define STATUS_SIZE 40
#define MODE_OFFSET 24
#define HAS_MORE_FLAGS 0x40

struct index {
	const unsigned char *data;
	size_t size;
	size_t id_size;
	crypto_generichash_state hash;
};

static size_t number_at(const struct index *index, size_t at)
{
	const unsigned char *byte = index->data + at;

	return (size_t)byte[0] << 24 | byte[1] << 16 | byte[2] << 8 | byte[3];
}

/* Returns where the next entry starts, or 0. */
static size_t add_entry(struct index *index, size_t start)
{
	size_t flags = start + STATUS_SIZE + index->id_size, at = flags + 2;
	bool compressed = number_at(index, 4) == 4;
	const unsigned char *end;

	if (at >= index->size)
		return 0;
	at += index->data[flags] & HAS_MORE_FLAGS ? 2 : 0;
	while (compressed && at < index->size && index->data[at++] & 0x80)
		;
	end = at < index->size ? memchr(index->data + at, 0, index->size - at) : NULL;
	if (!end)
		return 0;
	at = (size_t)(end - index->data) + 1;
	crypto_generichash_update(&index->hash, index->data + start + MODE_OFFSET, 4);
	crypto_generichash_update(&index->hash, index->data + start + STATUS_SIZE,
				  at - start - STATUS_SIZE);
	return compressed ? at : start + (at - start + 7) / 8 * 8;
}

/* The file does not say how long its object ids are. Only the right length ends at the checksum. */
static bool add_all(struct index *index)
{
	size_t at = HEADER_SIZE;

	crypto_generichash_init(&index->hash, NULL, 0, crypto_generichash_BYTES);
	for (size_t left = number_at(index, 8); at && left; left--)
		at = add_entry(index, at);
	while (at && at + 8 + index->id_size <= index->size) {
		size_t size = 8 + number_at(index, at + 4);

		if (size > index->size - at)
			return false;
		/* An extension in upper case is optional: a cache, as a rule. */
		if (index->data[at] < 'A' || index->data[at] > 'Z')
			crypto_generichash_update(&index->hash, index->data + at, size);
		at += size;
	}
	return at && at + index->id_size == index->size;
}

char *git_index_digest(int fd)
{
	unsigned char sum[crypto_generichash_BYTES];
	AUTO_FREE char *data = NULL;
	struct index index;
	char magic[4];

	if (pread(fd, magic, 4, 0) != 4 || memcmp(magic, "DIRC", 4) != 0 ||
	    lseek(fd, 0, SEEK_SET) < 0 || read_all(fd, MAX_INDEX_BYTES, &data, &index.size) < 0 ||
	    index.size < HEADER_SIZE)
		return NULL;
	index.data = (const unsigned char *)data;
	for (index.id_size = 20; index.id_size <= 32; index.id_size += 12) {
		if (!add_all(&index))
			continue;
		crypto_generichash_final(&index.hash, sum, sizeof(sum));
		return sodium_bin2hex(zalloc(sizeof(sum) * 2 + 1), sizeof(sum) * 2 + 1, sum,
				      sizeof(sum));
	}
	return NULL;
}
