// Comes after a kernel: a way to call it as the driver does, with a pointer to each argument.

template <unsigned long...>
struct Places {};

template <unsigned long count>
using AllPlaces = Places<__integer_pack(count)...>;

template <typename... Parameters>
constexpr int count_of(void (*)(Parameters...)) { return sizeof...(Parameters); }

template <typename... Parameters, unsigned long... places>
static void call(void (*kernel)(Parameters...), void** arguments, Places<places...>) {
  kernel(*(Parameters*)arguments[places]...);
}

extern "C" {
int pointer_count = count_of(NAME) - 1, struct_size = sizeof(Passed), launch_bound = BLOCK;

void run_thread(void** arguments) { call(NAME, arguments, AllPlaces<count_of(NAME)>()); }
}
