// A program of another name that runs Python through the shared library.
int Py_BytesMain(int, char **);

int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }
