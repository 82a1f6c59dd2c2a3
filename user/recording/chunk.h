// SPDX-License-Identifier: BSD-2-Clause
/* A codec's two columns as one checksummed zstd frame, and back. All zero is ready for use. */
#pragma once

#include "recording/codec.h"
#include "recording/format.h"

struct chunk_packer {
	bool hurries; /* and packs less tightly */
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
	ARRAY(uint8_t) packed; /* what chunk_pack made last */
};

/* Fills in the header and resets the codec. False if there was no memory for it. */
bool chunk_pack(struct chunk_packer *packer, struct codec *codec, struct chunk_header *header);
/* Readies the codec for decoding. False if the chunk is damaged. */
bool chunk_unpack(struct chunk_packer *packer, const struct chunk_header *header,
		  const void *packed, struct codec *codec);
void chunk_packer_free(struct chunk_packer *packer);
