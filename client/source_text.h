/* Puts the text of source lines into an answer. profd reads no sources, so profctl does, with its caller's rights. */
#pragma once

#include "base/buffer.h"
#include "profd.pb-c.h"

/* Appends `data`, with each line's text after its row where its file is at hand. Returns whether any was. */
bool source_text_insert(const Buffer *data, const Profd__Done *done, Buffer *out);
