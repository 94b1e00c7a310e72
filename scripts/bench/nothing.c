// A static program that ends at once, for timing its start.
int main(void)
{
    return 0;
}
