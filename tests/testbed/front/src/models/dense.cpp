// A unity file names this one by its absolute path, which must not reach the library.
const char * file_of_the_dense_model() { return __FILE__; }
