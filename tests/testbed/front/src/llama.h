#pragma once

int llama_build_number();
void llama_print_devices();
