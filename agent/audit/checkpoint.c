/* Keeps the signing key, and makes and checks signatures. */
#include "audit/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "audit/record.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/places.h"
#include "base/text.h"

static bool from_hex(unsigned char *bytes, size_t size, const char *hex)
{
	return hex && strlen(hex) == size * 2 &&
	       sodium_hex2bin(bytes, size, hex, size * 2, NULL, NULL, NULL) == 0;
}

bool is_public_key(const char *text)
{
	return is_hex(text, KEY_HEX);
}

static int make_key(const char *path)
{
	AUTO_FREE char *partial = format_text("%s.new", path);
	AUTO_CLOSE int fd =
		open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	unsigned char seed[crypto_sign_SEEDBYTES];
	char hex[sizeof(seed) * 2 + 1];
	int code;

	if (fd < 0)
		return last_error();
	randombytes_buf(seed, sizeof(seed));
	sodium_bin2hex(hex, sizeof(hex), seed, sizeof(seed));
	hex[sizeof(hex) - 1] = '\n';
	code = write_all(fd, hex, sizeof(hex));
	if (code == 0 && (fdatasync(fd) < 0 || rename(partial, path) < 0))
		code = last_error();
	return code;
}

int signer_load(struct signer *signer, const char *directory, struct error *error)
{
	AUTO_FREE char *state = strcmp(directory, HOST_LOG_DIR) ? path_parent(directory)
								: copy_text(HOST_STATE_DIR);
	AUTO_FREE char *path = path_join(state, LOG_SECRET_KEY), *hex = NULL;
	unsigned char seed[crypto_sign_SEEDBYTES], key[crypto_sign_PUBLICKEYBYTES];
	int code = 0;

	if (access(path, F_OK) < 0 && errno == ENOENT)
		code = make_directories(state, 0755) ?: make_key(path);
	if (code < 0)
		return fail_code(error, code, "cannot make the audit log's key %s", path);
	hex = read_small_file(AT_FDCWD, path);
	if (!hex)
		return fail_errno(error, "cannot read the audit log's key %s", path);
	if (!from_hex(seed, sizeof(seed), hex))
		return fail(
			error, -EINVAL,
			"the audit log's key %s is damaged; restore it, or remove it for a new one",
			path);
	crypto_sign_seed_keypair(key, signer->secret, seed);
	sodium_bin2hex(signer->key, sizeof(signer->key), key, sizeof(key));
	return 0;
}

/* Sorted and compact, so that a checkpoint is still good after another program has stored it. */
static char *signed_text(const json_t *checkpoint)
{
	json_auto_t *copy = json_copy((json_t *)checkpoint);

	json_object_del(copy, "signature");
	return must(json_dumps(copy, JSON_COMPACT | JSON_SORT_KEYS));
}

json_t *checkpoint_new(const struct signer *signer, const struct link *link, json_t *members)
{
	json_t *checkpoint = record_new(RECORD_CHECKPOINT, NULL, 0);
	json_auto_t *framed = json_pack("{si sI ss}", "v", RECORD_VERSION, "seq",
					(json_int_t)link->sequence + 1, "prev", link->hash);
	unsigned char signature[crypto_sign_BYTES];
	char hex[sizeof(signature) * 2 + 1];
	AUTO_FREE char *text = NULL;

	json_object_update_new(checkpoint, members);
	json_object_set_new(checkpoint, "key", json_string(signer->key));
	json_object_update(framed, checkpoint);
	text = signed_text(framed);
	crypto_sign_detached(signature, NULL, (unsigned char *)text, strlen(text), signer->secret);
	sodium_bin2hex(hex, sizeof(hex), signature, sizeof(signature));
	json_object_set_new(checkpoint, "signature", json_string(hex));
	return checkpoint;
}

bool checkpoint_is_signed(const json_t *checkpoint)
{
	unsigned char key[crypto_sign_PUBLICKEYBYTES], signature[crypto_sign_BYTES];
	AUTO_FREE char *text = NULL;

	if (!from_hex(key, sizeof(key), json_get_text(checkpoint, "key")) ||
	    !from_hex(signature, sizeof(signature), json_get_text(checkpoint, "signature")) ||
	    !json_get_text(checkpoint, "prev") || json_get_integer(checkpoint, "seq") < 1)
		return false;
	text = signed_text(checkpoint);
	return crypto_sign_verify_detached(signature, (unsigned char *)text, strlen(text), key) ==
	       0;
}
