extern "C" int Dial(const char* target);

int main(int argc, char** argv) { return argc == 2 ? Dial(argv[1]) : 2; }
