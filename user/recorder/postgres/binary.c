// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/binary.h"

#include <ctype.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#define NT_STAPSDT 3
/* Far beyond any real build's. They bound the time and memory that a file can cost. */
#define MAX_SECTION (64 << 20)
#define MAX_SECTIONS 4096
#define MAX_SEGMENTS 256
#define MAX_NOTES (1 << 20)

static bool code_segment(const struct binary *binary, size_t index, GElf_Phdr *segment)
{
	return gelf_getphdr(binary->elf, index, segment) && segment->p_type == PT_LOAD &&
	       segment->p_flags & PF_X;
}

static size_t segment_count(const struct binary *binary)
{
	size_t count;

	return elf_getphdrnum(binary->elf, &count) || count > MAX_SEGMENTS ? 0 : count;
}

static __u64 code_offset(const struct binary *binary, __u64 address)
{
	GElf_Phdr segment;

	for (size_t i = 0; i < segment_count(binary); i++)
		if (code_segment(binary, i, &segment) && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	return 0;
}

static Elf_Data *contents(Elf_Scn *section, GElf_Shdr *header)
{
	Elf_Data *data;

	if (!section || !gelf_getshdr(section, header) || header->sh_size > MAX_SECTION ||
	    header->sh_flags & SHF_COMPRESSED)
		return NULL;
	data = elf_getdata(section, NULL);
	return data && data->d_buf ? data : NULL;
}

/* Not elf_strptr, which reads a table of any size, inflates it, and may search all of it at each call. */
static bool string_is(const Elf_Data *strings, size_t at, const char *wanted)
{
	size_t size = strlen(wanted) + 1;

	return strings && at < strings->d_size && size <= strings->d_size - at &&
	       !memcmp((char *)strings->d_buf + at, wanted, size);
}

static Elf_Data *section_named(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	Elf_Data *names;
	size_t index;

	if (elf_getshdrstrndx(binary->elf, &index))
		return NULL;
	names = contents(elf_getscn(binary->elf, index), header);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
		if (gelf_getshdr(section, header) && string_is(names, header->sh_name, name))
			return contents(section, header);
	return NULL;
}

static __u64 symbol_address(const struct binary *binary, const char *name, int type)
{
	GElf_Shdr header;
	Elf_Data *symbols = section_named(binary, ".dynsym", &header);
	Elf_Data *names = symbols ? contents(elf_getscn(binary->elf, header.sh_link), &header) : NULL;
	GElf_Sym symbol;

	for (int i = 0; names && gelf_getsym(symbols, i, &symbol); i++)
		if (GELF_ST_TYPE(symbol.st_info) == type && symbol.st_shndx != SHN_UNDEF &&
		    string_is(names, symbol.st_name, name))
			return symbol.st_value;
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

/* Before libelf sees it, which makes room for as many sections as the file claims. */
static bool has_plain_header(int fd)
{
	Elf64_Ehdr header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_shnum && header.e_shnum <= MAX_SECTIONS &&
	       header.e_phnum <= MAX_SEGMENTS;
}

bool binary_open(struct binary *binary, int fd)
{
	GElf_Phdr segment;

	*binary = (struct binary){.fd = fd, .code_start = ~0ull};
	snprintf(binary->path, sizeof(binary->path), "/proc/self/fd/%d", fd);
	elf_version(EV_CURRENT);
	/* Read, not mapped: a file that shrinks under a mapping raises SIGBUS. */
	binary->elf = has_plain_header(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF) {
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

/* A breakpoint in the middle of an instruction would crash the server. */
static bool is_nop(const struct binary *binary, __u64 offset)
{
#ifdef __aarch64__
	static const __u8 nop[] = {0x1f, 0x20, 0x03, 0xd5};
#else
	static const __u8 nop[] = {0x90};
#endif
	__u8 found[sizeof(nop)];

	return offset && pread(binary->fd, found, sizeof(found), offset) == sizeof(found) &&
	       !memcmp(found, nop, sizeof(nop));
}

size_t probe_offsets(const struct binary *binary, const char *name, __u64 *offsets, size_t room)
{
	/* Then come the provider, the name and the arguments. */
	struct {
		__u64 site, base, semaphore;
	} addresses;
	size_t at = 0, name_at, description_at, count = 0;
	GElf_Shdr header;
	__u64 base = section_named(binary, ".stapsdt.base", &header) ? header.sh_addr : 0;
	Elf_Data *notes = section_named(binary, ".note.stapsdt", &header);
	GElf_Nhdr note;
	char wanted[96];
	size_t length = snprintf(wanted, sizeof(wanted), "postgresql%c%s", 0, name) + 1;

	if (!notes || notes->d_size > MAX_NOTES || length > sizeof(wanted))
		return 0;
	while (count < room && (at = gelf_getnote(notes, at, &note, &name_at, &description_at))) {
		const char *description = (char *)notes->d_buf + description_at;

		if (note.n_type != NT_STAPSDT || note.n_descsz < sizeof(addresses) + length ||
		    memcmp(description + sizeof(addresses), wanted, length))
			continue;
		memcpy(&addresses, description, sizeof(addresses));
		/* A tool that moves the code after linking leaves the notes, and the base shows by how much.
		 */
		offsets[count] = code_offset(binary, addresses.site + (base ? base - addresses.base : 0));
		count += is_nop(binary, offsets[count]);
	}
	return count;
}
