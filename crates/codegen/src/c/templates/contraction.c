
/* With -std=c11, GCC would not fuse multiplications with additions. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__STRICT_ANSI__) && __GNUC__ >= 12
#pragma GCC optimize("fp-contract=fast")
#endif
