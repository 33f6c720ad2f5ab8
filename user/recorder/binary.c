// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "binary.h"

#include <ctype.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#define NT_STAPSDT 3
#define MAX_SECTION (64 << 20)

static bool code_segment(const struct binary *binary, size_t index, GElf_Phdr *segment)
{
	return gelf_getphdr(binary->elf, index, segment) && segment->p_type == PT_LOAD &&
	       segment->p_flags & PF_X;
}

static size_t segment_count(const struct binary *binary)
{
	size_t count;

	return elf_getphdrnum(binary->elf, &count) || count > 256 ? 0 : count;
}

static __u64 code_offset(const struct binary *binary, __u64 address)
{
	GElf_Phdr segment;

	for (size_t i = 0; i < segment_count(binary); i++)
		if (code_segment(binary, i, &segment) && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	return 0;
}

static Elf_Data *section_named(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(binary->elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
		const char *found = gelf_getshdr(section, header)
		                            ? elf_strptr(binary->elf, names, header->sh_name)
		                            : NULL;

		if (found && !strcmp(found, name) && header->sh_size <= MAX_SECTION) {
			Elf_Data *data = elf_getdata(section, NULL);

			return data && data->d_buf ? data : NULL;
		}
	}
	return NULL;
}

static __u64 symbol_address(const struct binary *binary, const char *name, int type)
{
	GElf_Shdr header;
	Elf_Data *symbols = section_named(binary, ".dynsym", &header);
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const char *found;

		if (GELF_ST_TYPE(symbol.st_info) != type || symbol.st_shndx == SHN_UNDEF)
			continue;
		found = elf_strptr(binary->elf, header.sh_link, symbol.st_name);
		if (found && !strcmp(found, name))
			return symbol.st_value;
	}
	return 0;
}

/* From the text of version(), which starts "PostgreSQL 15.18". */
static void find_version(struct binary *binary)
{
	static const char label[] = "\0PostgreSQL ";
	GElf_Shdr header;
	Elf_Data *data = section_named(binary, ".rodata", &header);
	const char *at = data ? data->d_buf : NULL, *end = data ? at + data->d_size : NULL;

	while (at && (at = memmem(at, end - at, label, sizeof(label) - 1))) {
		size_t length = 0;

		at += sizeof(label) - 1;
		if (at == end || !isdigit((unsigned char)*at) ||
		    !memmem(at, strnlen(at, end - at), "compiled by", 11))
			continue;
		while (length < sizeof(binary->version) - 1 && at + length < end &&
		       (isalnum((unsigned char)at[length]) || at[length] == '.'))
			length++;
		memcpy(binary->version, at, length);
		return;
	}
}

bool binary_open(struct binary *binary, int fd)
{
	GElf_Phdr segment;

	*binary = (struct binary){.fd = fd, .code_start = ~0ull};
	snprintf(binary->path, sizeof(binary->path), "/proc/self/fd/%d", fd);
	elf_version(EV_CURRENT);
	/* Read, not mapped: a file that shrinks under a mapping raises SIGBUS. */
	binary->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF || gelf_getclass(binary->elf) != ELFCLASS64) {
		binary_close(binary);
		return false;
	}
	for (size_t i = 0; i < segment_count(binary); i++)
		if (code_segment(binary, i, &segment) && segment.p_vaddr < binary->code_start)
			binary->code_start = segment.p_vaddr;
	find_version(binary);
	return true;
}

void binary_close(struct binary *binary)
{
	elf_end(binary->elf);
	close(binary->fd);
	*binary = (struct binary){.fd = -1};
}

__u64 function_offset(const struct binary *binary, const char *name)
{
	__u64 address = symbol_address(binary, name, STT_FUNC);

	return address ? code_offset(binary, address) : 0;
}

__s64 variable_distance(const struct binary *binary, const char *name)
{
	__u64 address = symbol_address(binary, name, STT_OBJECT);

	return address ? address - binary->code_start : 0;
}

size_t probe_offsets(const struct binary *binary, const char *name, __u64 *offsets, size_t room)
{
	/* A note holds three addresses, then the provider, the name and the arguments. */
	const size_t addresses = 3 * sizeof(__u64);
	size_t at = 0, name_at, description_at, count = 0;
	GElf_Shdr header;
	Elf_Data *notes = section_named(binary, ".note.stapsdt", &header);
	GElf_Nhdr note;
	char wanted[96];
	size_t length = snprintf(wanted, sizeof(wanted), "postgresql%c%s", 0, name) + 1;

	while (notes && count < room && (at = gelf_getnote(notes, at, &note, &name_at, &description_at))) {
		const char *description = (char *)notes->d_buf + description_at;
		__u64 address;

		if (note.n_type != NT_STAPSDT || note.n_descsz < addresses + length ||
		    memcmp(description + addresses, wanted, length))
			continue;
		memcpy(&address, description, sizeof(address));
		if ((offsets[count] = code_offset(binary, address)))
			count++;
	}
	return count;
}
